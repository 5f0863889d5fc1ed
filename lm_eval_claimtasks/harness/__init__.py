"""All that touches lm-eval. Imported at every Python start, so this file stays empty."""
