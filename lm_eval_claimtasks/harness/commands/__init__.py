"""The parts of `claimtasks` commands that need the harness."""
