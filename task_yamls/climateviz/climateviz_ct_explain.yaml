include: _explain_yaml
task: climateviz_ct_explain
dataset_name: ct_explain
generation_kwargs:
  until: []  # The default would stop a reply at its first blank line.
  do_sample: false
  temperature: 0.0
  max_gen_toks: 800
