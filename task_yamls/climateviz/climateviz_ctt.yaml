include: _template_yaml
task: climateviz_ctt
tag: climateviz
dataset_name: ctt
doc_to_text: !function lm_eval_claimtasks.benchmarks.climateviz.prompts.chart
