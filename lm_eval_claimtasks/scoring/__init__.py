"""From replies to metrics. Knows no benchmark and no harness."""
