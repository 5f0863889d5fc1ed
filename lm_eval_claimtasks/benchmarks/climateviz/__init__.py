"""ClimateViz: claims about climate charts (Su et al., EMNLP 2025)."""
