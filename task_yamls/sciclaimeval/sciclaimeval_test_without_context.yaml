include: _template_yaml
task: sciclaimeval_test_without_context
dataset_name: without_context
test_split: test
