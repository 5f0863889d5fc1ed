include: climateviz_tt.yaml
task: climateviz_tt_dev
test_split: dev
