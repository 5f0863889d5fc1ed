"""A task's spec and YAML, and the loading of its claims."""
