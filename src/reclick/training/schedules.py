"""Schedules: which passes run, and what is reset before each. Plain data, with no tensors."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Schedule = Literal["meda", "direct"]


@dataclass(frozen=True)
class Pass:
    """One trip through one period with one bank."""

    epoch: int
    reset_bank: bool
    """Whether the bank is drawn afresh first, with its optimiser state cleared."""
    bank: int = 0
    period: int = 0


def passes(schedule: Schedule) -> Iterator[Pass]:
    """The passes in order, without end: the loop decides when to stop.

    A reset belongs to the pass that follows it, so nothing is reset after the last.
    """
    for epoch in itertools.count(1):
        yield Pass(epoch, reset_bank=epoch == 1 or schedule == "meda")
