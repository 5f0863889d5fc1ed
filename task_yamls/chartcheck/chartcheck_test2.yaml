include: chartcheck_test1.yaml
task: chartcheck_test2
test_split: test2
