include: _template_yaml
task: sciclaimeval_val_table_json
dataset_name: table_json
test_split: val
doc_to_text: !function lm_eval_claimtasks.benchmarks.sciclaimeval.prompts.table
