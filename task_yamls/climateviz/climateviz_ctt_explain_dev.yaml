include: climateviz_ctt_explain.yaml
task: climateviz_ctt_explain_dev
test_split: dev
