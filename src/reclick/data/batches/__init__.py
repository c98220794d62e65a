"""From encoded samples to batches."""
