"""One folder a benchmark, each with its own data and prompts."""
