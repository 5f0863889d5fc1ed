include: climateviz_claim_only.yaml
task: climateviz_claim_only_dev
test_split: dev
