"""Keeping NumPy's own threads off the cores, where they would spin on after one small product."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_numpy_thread() -> Iterator[None]:
    """The limit is the whole process's, so it is lifted by the last thread that leaves."""
    global _holders
    with _lock:
        if not _holders:
            blas = ThreadpoolController().select(prefix="libscipy_openblas")
            _limit.enter_context(blas.limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
