"""Adding up a pass's losses without waiting for the device at every step."""

import math
from collections.abc import Callable, Sequence
from itertools import count

import torch
from torch import Tensor

STEPS_BETWEEN_READS = 100


class Tally:
    """Reading a loss makes the host wait for a GPU, so there they are read many at a time."""

    def __init__(self, total: float, error: Callable[[float, int], Exception]) -> None:
        """`error` is given the first loss that is not finite, and its step."""
        self._total, self._error = total, error
        self._unread: list[tuple[int, int, Tensor]] = []

    def add(self, step: int, rows: int, loss: Tensor) -> None:
        self._unread.append((step, rows, loss))
        if loss.is_cpu or len(self._unread) >= STEPS_BETWEEN_READS:
            self.read()

    def add_queued(self, first: int, rows: Sequence[int], losses: Tensor) -> None:
        """For steps that a GPU has yet to take. The caller knows best when to `read` them."""
        self._unread += zip(count(first), rows, losses.unbind(), strict=False)

    def add_read(self, step: int, rows: int, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._error(loss, step)
        self._total += rows * loss

    def read(self) -> float:
        """The sum over all rows so far. Call it before keeping weights: it raises if they broke."""
        unread, self._unread = self._unread, []
        losses = torch.stack([loss for *_, loss in unread]).tolist() if unread else []
        for (step, rows, _), loss in zip(unread, losses, strict=True):
            self.add_read(step, rows, loss)
        return self._total
