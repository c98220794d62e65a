"""What items are ordered by, where a model has several outcomes: `click + 5*click*buy^0.5`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reclick.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_LONGEST = 1000


@dataclass(frozen=True)
class Order:
    """A weighted sum of products of the calibrated scores."""

    factors: tuple[float, ...]
    powers: tuple[tuple[float, ...], ...]
    """For each term, the power of each outcome."""

    @classmethod
    def parse(cls, text: str, outcomes: Sequence[str]) -> "Order":
        if not outcomes:
            raise InputError(
                "This model has one outcome, so there is nothing else to order by. Drop it, or "
                "train with several, as in --label click,like."
            )
        names = "|".join(map(re.escape, sorted(outcomes, key=len, reverse=True)))
        piece = re.compile(rf"\s*([-+*]?)\s*(?:({names})(?:\s*\^\s*({_NUMBER}))?|({_NUMBER}))\s*")
        factors, powers, at = list[float](), list[list[float]](), 0
        while at < len(text) <= _LONGEST and (found := piece.match(text, at)):
            sign, name, power, number = found.groups()
            if sign == ("" if at else "*"):
                break
            if sign != "*":
                factors.append(-1.0 if sign == "-" else 1.0)
                powers.append([0.0] * len(outcomes))
            if name:
                powers[-1][outcomes.index(name)] += float(power or 1)
            else:
                factors[-1] *= float(number)
            at = found.end()
        if at < len(text) or not any(map(any, powers)) or not np.isfinite(factors).all():
            first, second = outcomes[:2]
            raise InputError(
                f"{text[:_LONGEST]!r} is nothing to order by. Give one of {', '.join(outcomes)}, "
                f"a weighted sum such as '{first} + 2*{second}', or a product such as "
                f"'{first} * {second}^0.5'."
            )
        return cls(tuple(factors), tuple(map(tuple, powers)))

    @property
    def outcome(self) -> int | None:
        """The place of the one outcome that it is, unless it is a formula."""
        is_plain = self.factors == (1,) and [*filter(None, self.powers[0])] == [1]
        return self.powers[0].index(1) if is_plain else None

    def __call__(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """(rows, outcomes) -> (rows,). A value below 0 has no root, and counts as 0 under one."""
        total = np.zeros(len(scores))
        with np.errstate(all="ignore"):
            for factor, powers in zip(self.factors, np.array(self.powers), strict=True):
                bases = np.where(powers % 1 == 0, scores, scores.clip(0))
                total += factor * np.prod(bases**powers, axis=1)
        return np.nan_to_num(total)
