"""A GPU's kernels, in Triton. Import its modules only where `runs_on` allows."""

import warnings
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec

import torch

from reclick.errors import ReclickWarning

_FIRST_WITH_TRITON = (8, 0)
OPTIONS = {"enable_fp_fusion": True}
"""For every launch. Triton 3.9 warns unless it is told."""


@cache
def runs_on(device: torch.device) -> bool:
    if (
        device.type != "cuda"
        or torch.cuda.get_device_capability(device) < _FIRST_WITH_TRITON
        or find_spec("triton") is None
    ):
        return False
    try:
        from triton.runtime import driver

        # This builds Triton's launcher, which fails in an image that has no C compiler.
        driver.active.get_current_target()
    except Exception as error:
        warnings.warn(
            "Triton cannot build kernels here, so the GPU runs PyTorch's slower operations. "
            f"It needs a C compiler and Python's headers, and said: {error}",
            ReclickWarning,
            stacklevel=2,
        )
        return False
    return True


def launching_on(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current GPU, wherever a kernel's tensors are."""
    return torch.cuda.device(device if device.type == "cuda" else -1)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
