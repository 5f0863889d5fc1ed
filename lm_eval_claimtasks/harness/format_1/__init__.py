"""All that reads the run outputs and reply caches of version 0.1.0."""
