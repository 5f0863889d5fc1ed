"""ChartCheck: claims about charts from Wikimedia Commons (Akhtar et al., Findings of ACL 2024)."""
