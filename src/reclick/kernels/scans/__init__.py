"""A recurrence that is written in tensor code, traced once and run without Python between steps."""

from reclick.kernels.scans.autograd import last_states

__all__ = ["last_states"]
