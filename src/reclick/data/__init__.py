"""From a file to batches: read, infer the schema, split, encode, sample. No PyTorch here."""
