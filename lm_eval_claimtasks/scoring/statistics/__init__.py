"""Standard errors, intervals and tests for clustered claims."""
