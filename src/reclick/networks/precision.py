"""Mixed precision: a network's matrix products in bfloat16, and all that is kept in float32."""

from contextlib import AbstractContextManager, nullcontext
from typing import Literal

import torch

Precision = Literal["auto", "float32", "bfloat16"]

_FIRST_WITH_BFLOAT16 = (8, 0)


def mixed_precision(precision: Precision, device: torch.device) -> AbstractContextManager[object]:
    if precision == "auto":
        has_it = (
            device.type == "cuda"
            and torch.cuda.get_device_capability(device) >= _FIRST_WITH_BFLOAT16
        )
        precision = "bfloat16" if has_it else "float32"
    return torch.autocast(device.type, torch.bfloat16) if precision == "bfloat16" else nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """For a state that is carried over many steps, whose small changes bfloat16 would lose."""
    is_mixed = device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_mixed else nullcontext()
