"""Where the pack joins a run of the harness."""
