"""Mixed precision: a network's matrix products in bfloat16, and all that is kept in float32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Literal

import torch

from reclick.kernels.lanes import HAS_BFLOAT16

Precision = Literal["auto", "float32", "bfloat16"]

_FIRST_WITH_BFLOAT16 = (8, 0)
_LEAST_WEIGHTS, _LEAST_ROWS = 200_000, 256
"""Below these, converting to bfloat16 costs a CPU more than it saves."""
_WHERE_IT_PAYS = ContextVar("bfloat16_where_it_pays", default=False)


def mixed_precision(precision: Precision, device: torch.device) -> AbstractContextManager[object]:
    if precision == "auto" and device.type == "cpu" and HAS_BFLOAT16:
        return _where_it_pays()
    if precision == "auto":
        has_it = (
            device.type == "cuda"
            and torch.cuda.get_device_capability(device) >= _FIRST_WITH_BFLOAT16
        )
        precision = "bfloat16" if has_it else "float32"
    return torch.autocast(device.type, torch.bfloat16) if precision == "bfloat16" else nullcontext()


@contextmanager
def _where_it_pays() -> Iterator[None]:
    before = _WHERE_IT_PAYS.set(torch.backends.mkldnn.is_available())
    try:
        yield
    finally:
        _WHERE_IT_PAYS.reset(before)


def bfloat16_pays(rows: int, parameters: list[torch.Tensor]) -> bool:
    """Whether an MLP on the CPU should now use it, while the rest of the network does not."""
    return (
        _WHERE_IT_PAYS.get()
        and rows >= _LEAST_ROWS
        and sum(each.numel() for each in parameters) >= _LEAST_WEIGHTS
    )


def is_mixed(device: torch.device) -> bool:
    return device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type)


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """For a logit, or a state that is carried over many steps. bfloat16 has only three digits."""
    return torch.autocast(device.type, enabled=False) if is_mixed(device) else nullcontext()
