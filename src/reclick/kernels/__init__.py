"""The fast paths: a CPU's in Numba, and a GPU's in `gpu`. Each has a reference in PyTorch."""
