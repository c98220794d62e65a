"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Serial: Numba's thread pools change PyTorch's thread count and do not survive a fork.
# No "nnan" or "ninf": a diverging run must stay visibly non-finite.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, and cache it on disk where some folder is writable.

    The cache misses edits to a callee in another file, so kernels call only their neighbours.
    """
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(_Function, numba.njit(**_OPTIONS)(function))
