"""Lets a network of the user's own call `len` on a tensor while it is traced.

Python's `len` must give an int, which would fix the size of a batch at that of the example. As
`torch.fx.wrap` does, the modules that make such a call get a `len` of their own for the trace.
reclick's networks use `shape[0]`, and need none.
"""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


class _LenCallers(TorchFunctionMode):
    """Collects the global names of each module that calls `len` on a tensor in this thread."""

    def __init__(self) -> None:
        self.found: dict[int, dict[str, Any]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__len__:
            stack = (frame for frame, _ in traceback.walk_stack(None))
            next(frame for frame in stack if frame.f_code is func.__code__)
            names = next(stack).f_globals
            if "len" not in names and not names.get("__name__", "").startswith("reclick."):
                self.found[id(names)] = names
        return func(*args, **kwargs or {})


@contextmanager
def symbolic_len(forward: Callable[[], object]) -> Iterator[None]:
    """`forward` runs the network once on real tensors, which shows where it calls `len`."""
    with _LenCallers() as callers:
        forward()
    for names in callers.found.values():
        names["len"] = lambda of: of.shape[0] if isinstance(of, Tensor) else len(of)
    try:
        yield
    finally:
        for names in callers.found.values():
            del names["len"]
