"""ClimateViz and SciClaimEval as a task pack for lm-evaluation-harness."""
