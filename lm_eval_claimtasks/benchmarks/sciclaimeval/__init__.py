"""SciClaimEval: claims about tables and figures in papers (Ho et al., LREC 2026)."""
