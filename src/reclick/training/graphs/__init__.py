"""Training on a GPU by replaying CUDA graphs, so that a step costs the host one launch."""
