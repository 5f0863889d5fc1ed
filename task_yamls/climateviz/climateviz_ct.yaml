include: _template_yaml
task: climateviz_ct
tag: climateviz
dataset_name: ct
doc_to_text: !function lm_eval_claimtasks.benchmarks.climateviz.prompts.chart
