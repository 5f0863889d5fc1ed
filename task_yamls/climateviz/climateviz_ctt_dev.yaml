include: climateviz_ctt.yaml
task: climateviz_ctt_dev
tag: []
test_split: dev
