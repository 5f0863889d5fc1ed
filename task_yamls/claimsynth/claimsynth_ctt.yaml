include:
  - ../climateviz/climateviz_ctt.yaml
  - _template_yaml
task: claimsynth_ctt
