include: climateviz_ct_explain.yaml
task: climateviz_ct_explain_dev
test_split: dev
