"""The kinds of harness model, each asked in the way that loses and hides nothing."""
