include: _template_yaml
task: sciclaimeval_val_table_source
dataset_name: table_source
test_split: val
doc_to_text: !function lm_eval_claimtasks.benchmarks.sciclaimeval.prompts.table
