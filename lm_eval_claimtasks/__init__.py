"""Claim-verification benchmarks as a task pack for lm-evaluation-harness."""
