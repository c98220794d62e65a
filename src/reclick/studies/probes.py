"""What a diagnosis records of a run, beyond its metrics."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from reclick.data import VALID, Samples
from reclick.evaluation.evidence import truth_of
from reclick.metrics.bootstrap import deviations
from reclick.metrics.summary import measure
from reclick.model.state import TrainingState
from reclick.studies.runs import Probe
from reclick.training.results import PassResult

_SHARES_OF_AN_EPOCH = (0.05, 0.2, 0.4, 0.6, 0.8)
_MOST_ROWS_WITHIN_EPOCHS = 20_000
_MOST_WEIGHTS_COMPARED = 1 << 22


class EpochProbe(Probe):
    """Resamples the validation metric after each epoch, so that any two can be compared."""

    purpose = "epochs"

    def __init__(self, metric: str) -> None:
        self._metric = metric
        self._resamples: list[list[float] | None] = []

    def stage_started(self, state: TrainingState, samples: Mapping[int, Samples]) -> None:
        self._state, self._valid = state, samples[VALID]
        self._truth = truth_of(self._valid, state.pipeline)

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        self._scores = self._state.predictor().scores(self._valid)
        moves = deviations(self._truth, self._scores).get(self._metric)
        self._resamples.append(None if moves is None else moves.round(8).tolist())

    def findings(self) -> dict[str, Any]:
        return {"epoch_resamples": self._resamples}


class CloseProbe(EpochProbe):
    """Also follows the metric within each epoch, and how far the weights move between epochs."""

    purpose = "within epochs"

    def __init__(self, metric: str) -> None:
        super().__init__(metric)
        self._within: list[dict[str, float | None]] = []
        self._distances: list[dict[str, Any]] = []
        self._before: dict[str, tuple[NDArray[np.float32], int]] = {}

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        self._epochs_before, self._rows, self._done = number - 1, rows, 0
        self._marks = [share * rows for share in _SHARES_OF_AN_EPOCH]
        self._watched = self._truth.at_most(_MOST_ROWS_WITHIN_EPOCHS)

    def rows_trained(self, rows: int) -> None:
        self._done += rows
        if self._marks and self._marks[0] <= self._done < self._rows:
            self._marks = [mark for mark in self._marks if mark > self._done]
            valid, at = self._valid, self._watched
            items = None if valid.items is None else valid.items[at]
            self._record(
                self._state.predictor().scores(replace(valid, rows=valid.rows[at], items=items))
            )

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        super().pass_finished(result, is_best)
        self._record(self._scores[self._watched])
        tables = self._state.bank(0).tables.values()
        now = {
            "bank": _copied([table.weights for table in tables]),
            "network": _copied([w.reshape(-1, 1) for w in self._state.networks[0].parameters()]),
        }
        if self._before:
            moved = {name: _distance(self._before[name][0], *now[name]) for name in now}
            self._distances.append({"epoch": result.number, **moved})
        self._before = now

    def findings(self) -> dict[str, Any]:
        return super().findings() | {"within": self._within, "distances": self._distances}

    def _record(self, scores: NDArray[np.float64]) -> None:
        measured = measure(self._truth.take(self._watched), scores)
        point = {name: measured[name] for name in (self._metric, "logloss", "rmse")}
        self._within.append({"epoch": self._epochs_before + self._done / self._rows, **point})


def _copied(tensors: list[Tensor]) -> tuple[NDArray[np.float32], int]:
    """Every nth row of each, end to end, and that n."""
    step = math.ceil(sum(each.numel() for each in tensors) / _MOST_WEIGHTS_COMPARED) or 1
    rows = [each.detach()[::step].cpu().numpy().ravel() for each in tensors]
    return np.concatenate([np.empty(0, np.float32), *rows]), step


def _distance(before: NDArray[np.float32], now: NDArray[np.float32], step: int) -> dict[str, Any]:
    lengths = float(np.linalg.norm(before) * np.linalg.norm(now))
    return {
        "cosine": 1 - float(before @ now) / lengths if lengths else None,
        "l2": float(np.linalg.norm(now - before)) * math.sqrt(step),
    }
