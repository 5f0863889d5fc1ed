"""From results, samples and predictions files to runs."""
