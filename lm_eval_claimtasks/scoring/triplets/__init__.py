"""An explanation's triplets, and how close they are to the gold ones."""
