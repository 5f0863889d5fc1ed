include: _template_yaml
task: sciclaimeval_test_evidence
dataset_name: evidence
test_split: test
doc_to_text: !function lm_eval_claimtasks.benchmarks.sciclaimeval.prompts.two_images
metric_list:
  - metric: acc
  - metric: parse_rate
  - metric: cut_off_rate
  - metric: follow_up_rate
  - metric: first_image_rate
