include:
  - ../sciclaimeval/sciclaimeval_val.yaml
  - _template_yaml
task: claimsynth_pairs
dataset_name: pairs
