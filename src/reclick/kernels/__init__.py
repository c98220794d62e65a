"""The CPU's fast paths, in Numba. Each has a reference in PyTorch that the tests compare it to."""
