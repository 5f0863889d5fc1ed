"""SciTab: claims about tables in computer science papers (Lu et al., EMNLP 2023)."""
