"""The three ways in for files: data to train on, to update with and to score."""
