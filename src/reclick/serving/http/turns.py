"""Letting requests go first, while events are taken in on other threads."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_OF_WORK = 0.0035
_LONGEST_WAIT = 0.02


class Turns:
    """Threads share the GIL, so a request that met a batch of events would wait for it all."""

    def __init__(self) -> None:
        self._is_idle, self._own = threading.Event(), threading.local()
        self._is_idle.set()

    @contextmanager
    def scoring(self) -> Iterator[None]:
        self._is_idle.clear()
        try:
            yield
        finally:
            self._is_idle.set()

    def give_way(self) -> None:
        """After a few milliseconds of this thread's work, wait for the request under way."""
        if time.thread_time() > getattr(self._own, "until", 0):
            self._is_idle.wait(_LONGEST_WAIT)
            self._own.until = time.thread_time() + _SECONDS_OF_WORK
