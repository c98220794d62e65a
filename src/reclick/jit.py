"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from reclick.digest import source_digest

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Serial: Numba's thread pools change PyTorch's thread count and do not survive a fork.
# No "nnan" or "ninf": a diverging run must stay visibly non-finite.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}
_HELPER = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, and cache it on disk where some folder is writable."""
    # Numba's cache misses an edit to a callee or a constant in another file. It is keyed by the
    # function's name, so the name carries a digest of all that the function's module imports.
    function.__qualname__ += f"_{source_digest(function.__module__)[:8]}"
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(_Function, numba.njit(**_OPTIONS)(function))


def helper(function: _Function) -> _Function:
    """A function that only kernels call. It needs no wrapper for Python, and no cache."""
    return cast(_Function, _once_a_type(numba.njit(**_HELPER)(function)))


def inlined(function: _Function) -> _Function:
    """A helper for inner loops, whose vectors must stay in their registers."""
    return cast(_Function, _once_a_type(numba.njit(forceinline=True, **_HELPER)(function)))


def _once_a_type(dispatcher: Any) -> Any:
    """Numba would compile it again for each constant that a caller passes."""
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: typed(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return dispatcher
