"""All use of the private parts of transformers and torch. Contract tests cover each one."""
