"""Schedules: which passes run, and what is reset before each. Plain data, with no tensors."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from reclick.errors import InputError

Schedule = Literal["meda", "direct", "meda-incremental"]


@dataclass(frozen=True)
class Pass:
    """One trip through one period with one bank."""

    epoch: int
    """Counts from 1 over the model's whole life."""
    reset_bank: bool
    """Whether the bank is drawn afresh first. One that was never trained always is."""
    bank: int = 0
    period: int = 1


def repeated_passes(schedule: Schedule) -> Iterator[Pass]:
    """The passes over one period, without end: the loop decides when to stop.

    A reset belongs to the pass that follows it, so nothing is reset after the last.
    """
    for epoch in itertools.count(1):
        yield Pass(epoch, reset_bank=epoch > 1 and schedule == "meda")


def incremental_passes(
    select: str, banks: int, periods: range, epochs_before: int
) -> list[list[Pass]]:
    """For each period, a pass with each selected bank. None is reset, so none sees a row twice.

    `select` has a rule for each period of the model's life, with slashes between; the last goes on.
    """
    rules, epochs = select.split("/"), itertools.count(epochs_before + 1)
    chosen = [selected_banks(rules[min(p, len(rules)) - 1], banks, p) for p in periods]
    return [
        [Pass(next(epochs), False, bank, period) for bank in each]
        for period, each in zip(periods, chosen, strict=True)
    ]


def selected_banks(rule: str, banks: int, period: int) -> list[int]:
    """The banks that train, in order. A rule numbers them from 1, and the result from 0."""
    every, rule = list(range(banks)), rule.replace(" ", "")
    named = {"all": every, "reversed": every[::-1], "odd": every[::2], "even": every[1::2]}
    if budget := re.fullmatch(r"budget:([1-9]\d*)", rule):
        # The last bank scores, so it sees every period. The others take turns.
        others = min(int(budget[1]), banks) - 1
        chosen = [*(((period - 1) * others + n) % (banks - 1) for n in range(others)), banks - 1]
    elif re.fullmatch(r"\d+(,\d+)*", rule):
        chosen = [int(number) - 1 for number in rule.split(",")]
    else:
        chosen = named.get(rule, [])
    if not chosen or len(set(chosen)) < len(chosen) or not set(chosen) <= set(every):
        raise InputError(
            f"select={rule} picks no valid banks out of {banks}. Use all, reversed, odd, even, "
            f"budget:N, or a list of different banks from 1 to {banks}"
        )
    return chosen
