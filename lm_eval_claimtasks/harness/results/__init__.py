"""What a run's results and samples record."""
