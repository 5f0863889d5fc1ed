"""The vocabulary that the rest of the pack shares."""
