include: _template_yaml
task: sciclaimeval_val
dataset_name: main
test_split: val
tag: sciclaimeval
