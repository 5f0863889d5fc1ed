include:
  - ../climateviz/climateviz_ctt_explain.yaml
  - _template_yaml
task: claimsynth_ctt_explain
tag: []
