include: _template_yaml
task: climateviz_claim_only
dataset_name: claim_only
doc_to_text: !function lm_eval_claimtasks.benchmarks.climateviz.prompts.claim_only
