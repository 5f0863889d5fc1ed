"""From a task's claims to the requests for a model."""
