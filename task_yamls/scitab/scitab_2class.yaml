include: scitab.yaml
task: scitab_2class
dataset_name: 2class
doc_to_text: !function lm_eval_claimtasks.benchmarks.scitab.prompts.two_labels
