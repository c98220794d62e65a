"""A GPU's kernels, in Triton. Import its modules only where `runs_on` allows."""

import os
import warnings
from contextlib import AbstractContextManager
from functools import cache

import torch

from reclick.errors import ReclickWarning

_FIRST_WITH_TRITON = (8, 0)
OPTIONS = {"enable_fp_fusion": True}
"""For every launch. Triton 3.9 warns unless it is told."""


def runs_on(device: torch.device) -> bool:
    """These kernels have yet to be run on a GPU, so they wait to be asked for."""
    return device.type == "cuda" and os.environ.get("RECLICK_TRITON") == "1" and _works_on(device)


@cache
def _works_on(device: torch.device) -> bool:
    try:
        from triton.runtime import driver

        if torch.cuda.get_device_capability(device) < _FIRST_WITH_TRITON:
            raise RuntimeError("this GPU is older than that")
        # This builds Triton's launcher, which fails in an image that has no C compiler.
        driver.active.get_current_target()
    except Exception as error:
        warnings.warn(
            "RECLICK_TRITON has no effect here. It needs Triton, a C compiler, Python's headers "
            f"and a GPU of compute capability 8.0 or more: {error}",
            ReclickWarning,
            stacklevel=2,
        )
        return False
    return True


def launching_on(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current GPU, wherever a kernel's tensors are."""
    return torch.cuda.device(device if device.type == "cuda" else -1)
