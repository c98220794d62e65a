"""What the two papers' commands share: their options, figures over seeds, and verdicts."""

import argparse
import math
import statistics
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reporting import header, row
from runs import NotRunError


def parser_for(doc: str, parts: Iterable[str], networks: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=doc, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, nargs="+", help="a split's folder, or the raw files")
    add("--part", choices=list(parts), action="append", help="may be repeated (default: all)")
    add("--network", choices=list(networks), action="append", help="may be repeated (default: all)")
    add("--seeds", type=_at_least_one, default=3, help="how many (default: 3)")
    add("--out", type=Path, default=Path("build/papers"), help="where finished runs are kept")
    add("--no-training", action="store_true", help="show the finished runs alone")
    return parser


def _at_least_one(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)


def over_seeds(seeds: int, run: Callable[[int], object]) -> list:
    """The result of each seed. With --no-training, of those that have one."""
    results = []
    for seed in range(seeds):
        with suppress(NotRunError):
            results.append(run(seed))
    return results


@dataclass(frozen=True)
class Figure:
    """One metric, with a value for each seed."""

    metric: str
    values: tuple[float, ...]

    @classmethod
    def of(cls, results: Iterable[dict], metric: str) -> "Figure":
        return cls(metric, tuple(each[metric] for each in results if metric in each))

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values) if self.values else math.nan

    def __str__(self) -> str:
        return short(self.mean) if self.values else "-"


def short(value: float, digits: int = 4) -> str:
    return f"{value:.{digits}f}".removeprefix("0")


class Claims:
    """Claims that one figure is above another, judged against the spread between seeds."""

    def __init__(self) -> None:
        self._claims: list[tuple[str, Figure, Figure]] = []

    def above(self, claim: str, higher: Figure, lower: Figure) -> None:
        if higher.values and lower.values:
            self._claims.append((claim, higher, lower))

    def verdicts(self) -> list[tuple[str, str, str, str]]:
        """Each claim, its metric, its difference with two standard errors, and its verdict."""
        verdicts = []
        for claim, higher, lower in self._claims:
            difference, spread = higher.mean - lower.mean, self._spread(higher.metric)
            if spread is None:
                verdicts.append((claim, higher.metric, f"{difference:+.4f}", "needs a second seed"))
                continue
            noise = 2 * spread * math.sqrt(1 / len(higher.values) + 1 / len(lower.values))
            verdict = "holds" if difference > 0 else "does not hold"
            verdict = verdict if abs(difference) > noise else "within noise"
            verdicts.append((claim, higher.metric, f"{difference:+.4f} ± {noise:.4f}", verdict))
        return verdicts

    def _spread(self, metric: str) -> float | None:
        """The deviation between seeds, pooled, since three seeds say little of one figure's own."""
        figures = {each for _, *pair in self._claims for each in pair if each.metric == metric}
        squares = sum((value - each.mean) ** 2 for each in figures for value in each.values)
        freedom = sum(len(each.values) - 1 for each in figures)
        return math.sqrt(squares / freedom) if freedom else None

    def show(self) -> None:
        if self._claims:
            header("Claim", "Metric", "Difference", "Verdict")
        for verdict in self.verdicts():
            row(*verdict)
