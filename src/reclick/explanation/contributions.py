"""What each part of the inputs adds to one score: Shapley values, from a sample of orders.

Starting from a baseline, the parts are put in one by one, and each is credited with the change. So
the credits add up exactly, for any network. Gradients would miss the steps of one such as `adfm`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reclick.arrays import Array, Indices
from reclick.arrays.ragged import Slices
from reclick.data import Batch, Samples, Spelled, parts_of, table_of
from reclick.metrics.bootstrap import Floats
from reclick.model.order import Order
from reclick.model.predictor import Predictor

_PAIRS_OF_ORDERS = 8
_ROWS_AT_ONCE = 2048
_IDS_AVERAGED = 256


@dataclass(frozen=True)
class Explained:
    baseline: float
    total: float
    contributions: list[dict[str, Any]]
    """Each has its `input`, a `label` and the `contribution`. The largest either way is first."""


class Explainer:
    """The baseline has the average ID of each column, the mean of each number, and empty lists."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._parts = predictor, parts_of(predictor.pipeline)
        self._averages: dict[tuple[int, int], dict[str, Tensor]] = {}

    def explain(
        self, samples: Samples, places: Indices, outcome: int = 0, order: Order | None = None
    ) -> list[Explained]:
        """Of the logit of an outcome's score. A value, or an `order`, is explained as it is."""
        if not len(places):
            return []
        inputs = Spelled.of(self._predictor.pipeline.as_read(samples), places)
        words, (ranks, masks, steps) = samples.words(places), self._walks
        count = len(places) * len(masks)
        raw = np.concatenate(
            [
                self._raw(inputs.take(cells // len(masks)), masks[cells % len(masks)])
                for cells in np.split(np.arange(count), range(_ROWS_AT_ONCE, count, _ROWS_AT_ONCE))
            ]
        )
        found = []
        for at, walks in enumerate(self._scale(raw, outcome, order).reshape(len(places), -1)):
            credits = np.take_along_axis(np.diff(walks[steps]), ranks, axis=1).mean(axis=0)
            each = [
                {"input": name, "label": words[name][at] if name in words else name}
                | {"contribution": credit}
                for name, credit in zip(self._parts, credits.tolist(), strict=True)
            ]
            each = [each[n] for n in np.argsort(-np.abs(credits), kind="stable")]
            found.append(Explained(float(walks[steps[0, 0]]), float(walks[steps[0, -1]]), each))
        return found

    @cached_property
    def _walks(self) -> tuple[Indices, Array, Indices]:
        """Each part's rank in each order, the sets of hidden parts, and each step's set.

        An order comes with its reverse, which makes the credits exact for effects of two parts.
        """
        random, size = np.random.default_rng(0), len(self._parts)
        ranks = np.array([random.permutation(size) for _ in range(_PAIRS_OF_ORDERS)])
        ranks = np.concatenate([ranks, size - 1 - ranks])
        hidden = ranks[:, None, :] >= np.arange(size + 1)[:, None]
        masks, steps = np.unique(hidden.reshape(-1, size), axis=0, return_inverse=True)
        return ranks, masks, steps.reshape(len(ranks), -1)

    def _scale(self, raw: Floats, outcome: int, order: Order | None) -> Floats:
        calibration = self._predictor.calibration
        if order is not None and order.outcome is None:
            return order(calibration.of_all(raw))
        outcome = outcome if order is None or order.outcome is None else order.outcome
        line = calibration.each[outcome]
        return line.slope * raw[:, outcome] + line.intercept

    def _raw(self, inputs: Spelled, hidden: Array) -> Floats:
        marks: dict[str, Tensor] = {}
        for part, is_hidden in zip(self._parts.values(), hidden.T, strict=True):
            inputs.blank(part, is_hidden)
            marks |= dict.fromkeys(part, torch.from_numpy(is_hidden.copy()))

        def embedded(pair: tuple[int, int], batch: Batch) -> dict[str, Tensor]:
            answers = self._predictor.embedded(pair, batch)
            for name, lookup in self._predictor.networks[pair[0]].lookups.items():
                for at, field in enumerate(lookup.fields):
                    if field.name in marks and batch.ids[field.name].offsets is None:
                        average = self._average(pair, inputs)[name][at]
                        answers[name][marks[field.name].to(average.device), at] = average
            return answers

        batch = inputs.samples.batch(np.arange(inputs.size))
        return self._predictor.batch_scores(batch, embedded).numpy()

    def _average(self, pair: tuple[int, int], like: Spelled) -> dict[str, Tensor]:
        """The unknown row would not do: it stands for what is new or missing, which is telling."""
        if pair not in self._averages:
            some = like.take(np.zeros(_IDS_AVERAGED, np.intp))
            usual = {
                name: self._usual_ids(name)
                for name, each in some.inputs.items()
                if not isinstance(each, Slices) and each.ndim == 1
            }
            batch = replace(some, inputs=some.inputs | usual).samples.batch(np.arange(some.size))
            answers = self._predictor.embedded(pair, batch)
            self._averages[pair] = {name: each.mean(dim=0) for name, each in answers.items()}
        return self._averages[pair]

    def _usual_ids(self, name: str) -> Indices:
        """Each as often as training saw it. A number's buckets are taken to be equally full."""
        pipeline = self._predictor.pipeline
        table = table_of(pipeline.schema[name])
        vocabulary = pipeline.encoder.vocabularies.get(table)
        counts = np.ones(pipeline.encoder.sizes[table] - 1)
        ends = np.cumsum(np.append(0, vocabulary.frame["count"] if vocabulary else counts))
        shares = (np.arange(_IDS_AVERAGED) + 0.5) / _IDS_AVERAGED
        return np.asarray(np.searchsorted(ends, shares * ends[-1]), np.int32)
