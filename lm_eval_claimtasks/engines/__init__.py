"""Torch code that runs a model, with one home for batching, memory and device logic."""
