include: _template_yaml
task: sciclaimeval_val_with_context
dataset_name: with_context
test_split: val
