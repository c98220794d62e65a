"""Choosing the schema of a log."""
