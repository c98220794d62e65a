"""All the typed rows of a source, and their splits and periods."""
