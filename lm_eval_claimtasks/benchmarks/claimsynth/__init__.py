"""A generated control benchmark in the formats of the two real ones."""
