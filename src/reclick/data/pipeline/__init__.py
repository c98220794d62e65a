"""The fitted features as a whole."""
