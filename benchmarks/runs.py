"""Training runs that are remembered in a file, so that a reproduction can stop and go on."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from reclick import Model
from reclick.api.dataset import DataSet
from reclick.data.io.sources import Source
from reclick.data.store.split import TEST
from reclick.evaluation.evidence import measure
from reclick.training.progress import Progress

METRICS = ("auc", "logloss", "user_auc", "mrr", "hit@10", "gini", "mae", "rmse")


class NotRunError(Exception):
    """A run is not in the file, and training is switched off."""


@dataclass(frozen=True)
class Data:
    name: str
    """What its runs are filed under."""
    load: Callable[[], DataSet]
    published: str = ""
    """Which of a paper's data sets its figures stand beside."""
    hash_sizes: tuple[int, ...] = (5_000, 50_000, 500_000)
    settings: dict = field(default_factory=dict)
    slices: Callable[[], dict[str, Source]] = dict
    """Parts of the test rows that are also scored on their own."""


class ScoresTestRows(Progress):
    """Scores the test rows after each pass, as the MEDA paper does. Training never sees it."""

    def __init__(self) -> None:
        self.curve: list[dict] = []

    def stage_started(self, state, samples) -> None:
        self._state, self._rows = state, samples[TEST]

    def pass_finished(self, result, is_best) -> None:
        scores = self._state.predictor().scores(self._rows)
        self.curve.append(_brief(measure(self._state.pipeline, self._rows, scores)))


class Runs:
    """The runs on one data set, which is read only when a run is missing."""

    def __init__(self, file: Path, data: Data, may_train: bool = True) -> None:
        self._file, self._data, self._may_train = file, data, may_train
        self._done = []
        for line in file.read_text().splitlines() if file.exists() else []:
            # A kill can cut a line short. Its run is simply made again.
            with suppress(json.JSONDecodeError):
                if (record := json.loads(line))["data"] == data.name:
                    self._done.append(record)

    @cached_property
    def _loaded(self) -> DataSet:
        return self._data.load()

    def curve(self, settings: dict, epochs: int | None = None, lead_in: int = 0) -> list[dict]:
        """The test metrics after each pass but the first `lead_in`, which are no epochs.

        A longer run serves for a shorter, since it begins the same.
        """
        settings = settings | {"keep": "last"}
        for record in self._done:
            if record["settings"] == settings and len(record["curve"]) >= lead_in + (epochs or 1):
                return record["curve"][lead_in:][:epochs]
        watcher = ScoresTestRows()
        self._train(settings | ({"epochs": epochs} if epochs else {}), watcher)
        return self._remember(settings, curve=watcher.curve)["curve"][lead_in:]

    def best(self, settings: dict) -> dict:
        """The metrics of the pass that the validation rows chose: `valid`, `test`, and by slice."""
        for record in self._done:
            if record["settings"] == settings:
                return record
        model = self._train(settings)
        found = {part: model.summary[part] for part in ("valid", "test")}
        found |= {name: model.evaluate(rows) for name, rows in self._data.slices().items()}
        metrics = {name: _brief(each) for name, each in found.items()}
        kept, passes = model.summary["kept_pass"], len(model.summary["passes"])
        return self._remember(settings, **metrics, kept=kept, passes=passes)

    def _train(self, settings: dict, *watchers: Progress) -> Model:
        if not self._may_train:
            raise NotRunError
        print(f"Training {json.dumps(settings)}", file=sys.stderr, flush=True)
        layers = [self._data.settings, settings]
        return self._loaded.train(layers, watchers=watchers)

    def _remember(self, settings: dict, **results) -> dict:
        record = {"data": self._data.name, "settings": settings, **results}
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._file.open("a") as file:
            file.write("\n" + json.dumps(record))
        self._done.append(record)
        return record


def _brief(metrics: dict) -> dict:
    return {name: metrics[name] for name in METRICS if metrics.get(name) is not None}
