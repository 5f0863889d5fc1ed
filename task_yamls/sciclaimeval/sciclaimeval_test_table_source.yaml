include: _template_yaml
task: sciclaimeval_test_table_source
dataset_name: table_source
test_split: test
doc_to_text: !function lm_eval_claimtasks.benchmarks.sciclaimeval.prompts.table
