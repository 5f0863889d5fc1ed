include:
  - ../climateviz/climateviz_ct.yaml
  - _template_yaml
task: claimsynth_ct
