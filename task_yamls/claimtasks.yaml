# One row for a leaderboard: the two benchmarks count equally, whatever their sizes.
group: claimtasks
task:
  - climateviz_ctt
  - sciclaimeval_test
aggregate_metric_list:
  - metric: acc
    weight_by_size: false
  - metric: macro_f1
    weight_by_size: false
metadata:
  version: 3.0
