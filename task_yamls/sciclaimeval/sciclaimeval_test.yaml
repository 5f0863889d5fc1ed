include: _template_yaml
task: sciclaimeval_test
dataset_name: main
test_split: test
tag: sciclaimeval
