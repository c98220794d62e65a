"""A recipe's runs taken together: means over seeds, intervals, and paired differences."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reclick.metrics import CATALOGUE_METRICS, METRICS, Metric
from reclick.metrics.bootstrap import RESAMPLES, Floats, interval
from reclick.metrics.differences import Difference, difference
from reclick.studies.runs import Result
from reclick.training.results import objective

PARTS = ("valid", "test")


@dataclass(frozen=True)
class Recipe:
    """The runs that differ in their seed alone, and ran to their end."""

    runs: list[Result]

    @property
    def name(self) -> str:
        return str(self.runs[0]["name"])

    def mean(self, part: str, metric: str) -> float | None:
        values = self._values(part, metric)
        return statistics.fmean(values) if values else None

    def less(self, other: "Recipe", part: str, metric: str) -> Difference | None:
        """This recipe's mean less the other's. It has no interval if their rows differ."""
        ours, theirs = self.mean(part, metric), other.mean(part, metric)
        if ours is None or theirs is None:
            return None
        moves, other_moves = self._moves(part, metric), other._moves(part, metric)
        rows = {run["resamples"][part]["rows"] for run in self.runs + other.runs}
        if moves is None or other_moves is None or len(rows) > 1:
            return difference(metric, ours, theirs, None)
        return difference(metric, ours, theirs, moves - other_moves)

    def entry(self, metric: str, baseline: "Recipe") -> dict[str, Any]:
        """Its row of a ranking."""
        first, values = self.runs[0], {part: self._values(part, metric) for part in PARTS}
        names = [
            *METRICS,
            *(n for n in CATALOGUE_METRICS if n == metric or self._values("valid", n)),
        ]
        return {
            **{key: first[key] for key in ("name", "cell", "varied")},
            "seeds": [run["seed"] for run in self.runs],
            **{p: first[p] and {name: self.mean(p, name) for name in names} for p in PARTS},
            "spread": {p: statistics.stdev(v) if len(v) > 1 else None for p, v in values.items()},
            "intervals": {
                p: interval(self.mean(p, metric), self._moves(p, metric), metric) for p in PARTS
            },
            "difference": {
                p: None if self is baseline else self.less(baseline, p, metric) for p in PARTS
            },
            "kept_pass": statistics.fmean(run["kept_pass"] for run in self.runs),
            "seconds": statistics.fmean(run["seconds"] for run in self.runs),
        }

    def _values(self, part: str, metric: str) -> list[float]:
        values = [(run[part] or {}).get(metric) for run in self.runs]
        return [] if None in values else values  # type: ignore[return-value]

    def _moves(self, part: str, metric: str) -> Floats | None:
        """Bootstrap deviations. The seeds are resampled too, so intervals cover their noise."""
        moves = [run["resamples"].get(part, {}).get("moves", {}).get(metric) for run in self.runs]
        if None in moves or not (values := np.array(self._values(part, metric))).size:
            return None
        by_seed = np.array(moves) + (values - values.mean())[:, None]
        drawn = np.random.default_rng(0).integers(len(moves), size=(len(moves), RESAMPLES))
        return np.asarray(np.take_along_axis(by_seed, drawn, axis=0).mean(axis=0))


def recipes(results: Iterable[Result]) -> dict[str, Recipe]:
    found: dict[str, Recipe] = {}
    for result in results:
        if "resamples" in result:
            found.setdefault(result["name"], Recipe([])).runs.append(result)
    return found


def ranked(found: Iterable[Recipe], metric: Metric) -> list[Recipe]:
    """Best on validation first. Ties keep their order, and those without the metric come last."""
    return sorted(found, key=lambda recipe: -objective(metric, recipe.mean("valid", metric)))
