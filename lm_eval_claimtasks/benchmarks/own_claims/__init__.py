"""A user's own claims, from a file or a `datasets` data set."""
