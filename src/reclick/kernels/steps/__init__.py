"""Many whole training steps in one compiled call, for an MLP on pooled embeddings."""
