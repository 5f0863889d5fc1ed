include: climateviz_ct.yaml
task: climateviz_ct_dev
tag: []
test_split: dev
