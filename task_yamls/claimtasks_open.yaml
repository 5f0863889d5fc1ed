# Real, pinned, and open to anyone. The two benchmarks count equally, whatever their sizes.
group: claimtasks_open
task:
  - sciclaimeval_val
  - scitab
aggregate_metric_list:
  - metric: acc
    weight_by_size: false
  - metric: macro_f1
    weight_by_size: false
metadata:
  version: 2.0
