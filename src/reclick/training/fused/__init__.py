"""Training `dnn` and `deepfm` on a CPU with no Python or autograd between steps."""
