"""What a pass is, and the schedules that are fixed before a run starts."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from reclick.errors import InputError
from reclick.model.state import StoredTrial
from reclick.training.results import Results

Schedule = Literal[
    "auto", "meda", "direct", "meda-incremental",
    "bank-frozen", "bank-frozen-later", "bank-reset-same",
    "network-frozen", "network-frozen-later", "network-reset-same", "network-reset",
    "bank-pretrained", "bank-pretrained-frozen",
]  # fmt: skip


@dataclass(frozen=True)
class Pass:
    """One trip through one period with one bank."""

    epoch: int
    """Counts from 1 over the life of the weights."""
    bank_start: Literal["kept", "fresh", "same", "pretrained"] = "kept"
    """`same` is as before pass 1, and `pretrained` as after it. An untrained bank is drawn too."""
    network_start: Literal["kept", "fresh", "same"] = "kept"
    frozen: Literal["bank", "network"] | None = None
    bank: int = 0
    period: int = 1
    rate: float = 1.0
    """A factor on the learning rates."""
    warm_up: bool = False
    """Whether it only prepares for later passes, and so is never the one returned."""
    trial: StoredTrial | None = None
    mutes_signals: bool = False
    after: int | None = None
    """The pass whose weights it starts from, if not the one before. 0 for untrained ones."""
    keeping: frozenset[int] = frozenset()
    """The earlier passes whose weights later ones may start from."""

    @property
    def overrides(self) -> Mapping[str, Any]:
        """The settings of the embeddings that differ in this pass."""
        return self.trial.remedies if self.trial else {}


_PRETRAINED: dict[str, Any] = {"period": 2, "keeping": frozenset({1})}
_LATER_PASSES: dict[Schedule, dict[str, Any]] = {
    "auto": {"bank_start": "fresh"},  # where there are no validation rows to search on
    "direct": {},
    "meda": {"bank_start": "fresh"},
    "bank-frozen": {"frozen": "bank"},
    "bank-frozen-later": {"frozen": "bank"},
    "bank-reset-same": {"bank_start": "same"},
    "network-frozen": {"frozen": "network"},
    "network-frozen-later": {"frozen": "network"},
    "network-reset-same": {"network_start": "same"},
    "network-reset": {"network_start": "fresh"},
    "bank-pretrained": _PRETRAINED | {"bank_start": "pretrained"},
    "bank-pretrained-frozen": _PRETRAINED | {"frozen": "bank"},
}


def repeated_passes(schedule: Schedule) -> Iterator[Pass]:
    """The passes of a schedule, without end.

    A reset belongs to the pass that follows it, so nothing is reset after the last.
    """
    later = _LATER_PASSES[schedule]
    from_the_start = schedule in ("bank-frozen", "network-frozen")
    yield Pass(1, **later) if from_the_start else Pass(1, warm_up=pretrains(schedule))
    for epoch in itertools.count(2):
        yield Pass(epoch, **later)


def pretrains(schedule: Schedule) -> bool:
    """Whether its first pass is over the first period, and the others over the rest."""
    return schedule.startswith("bank-pretrained")


def incremental_passes(
    select: str, banks: int, periods: range, epochs_before: int
) -> list[list[Pass]]:
    """For each period, a pass with each selected bank. None is reset, so none sees a row twice.

    `select` has a rule for each period of the model's life, with slashes between; the last goes on.
    """
    rules, epochs = select.split("/"), itertools.count(epochs_before + 1)
    chosen = [selected_banks(rules[min(p, len(rules)) - 1], banks, p) for p in periods]
    return [
        [Pass(next(epochs), bank=bank, period=period) for bank in each]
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


def replay(
    plans: Sequence[Pass], results: Results, members: Sequence[int]
) -> tuple[list[Pass], list[int]]:
    """For a refit: the passes that led to `members` once more, and the members' new numbers."""
    needed = sorted({number for member in members for number in results.ancestry(member)})
    anew = {0: 0} | {old: new for new, old in enumerate(needed, start=len(plans) + 1)}
    starts = [anew[results.passes[old - 1].after] for old in needed]
    ends = [anew[number] for number in members]
    passes = [
        replace(plans[old - 1], after=starts[at], keeping=frozenset(starts[at + 1 :] + ends))
        for at, old in enumerate(needed)
    ]
    return passes, ends
