include: _template_yaml
task: sciclaimeval_test_table_json
dataset_name: table_json
test_split: test
doc_to_text: !function lm_eval_claimtasks.benchmarks.sciclaimeval.prompts.table
