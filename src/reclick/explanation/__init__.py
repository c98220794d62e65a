"""What a model relies on: over many rows, and for the score of one."""
