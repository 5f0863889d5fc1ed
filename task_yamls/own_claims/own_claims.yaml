task: own_claims
class: !function lm_eval_claimtasks.harness.task.ClaimTask
dataset_path: own_claims
dataset_name: auto  # Three labels if the file has NEI, else two. Or 2class, 3class.
test_split: test
doc_to_text: !function lm_eval_claimtasks.benchmarks.own_claims.prompts.verdict
output_type: generate_until
doc_to_target: label
generation_kwargs:
  until: []  # The default would stop a reply at its first blank line.
  do_sample: false
  temperature: 0.0
  max_gen_toks: 512
metric_list:
  - metric: acc
  - metric: macro_f1
  - metric: pair_acc  # Where the file has pairs.
  - metric: parse_rate
  - metric: cut_off_rate
  - metric: follow_up_rate
metadata:
  version: 2.0
