include: _template_yaml
task: climateviz_tt
dataset_name: tt
doc_to_text: !function lm_eval_claimtasks.benchmarks.climateviz.prompts.table
