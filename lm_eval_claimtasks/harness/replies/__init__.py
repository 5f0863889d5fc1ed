"""Getting, saving and resuming replies."""
