include: _template_yaml
task: sciclaimeval_test_with_context
dataset_name: with_context
test_split: test
