"""What the loop tells whoever is watching."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.config import Config
from reclick.data import Samples
from reclick.model.parts import Parts

Callback = Callable[[dict[str, Any]], object]


class PassResult(Config):
    number: int
    epoch: int
    period: int
    trial: str | None = None
    """Under `auto`, the cure that was tried."""
    after: int = 0
    """The pass whose weights it started from, or 0."""
    rate: float = 1.0
    """What rate cuts had left of the learning rates."""
    bank: int
    """From 1, as `select` numbers them."""
    fresh: bool
    """Whether the pass began with newly drawn embeddings."""
    warm_up: bool
    rows: int
    seconds: float
    """With the reset, negative sampling and batch assembly; without validation."""
    rows_per_second: float
    elapsed: float
    """The seconds from the start of the first pass to the end of this one's validation."""
    train_loss: float
    valid: dict[str, Any] | None


class Progress:
    """Watches a run. This one does nothing."""

    def stage_started(self, parts: Parts, samples: Mapping[int, Samples]) -> None:
        """The parts that the next passes train in place, and the period's samples by part."""

    def resumed(self, passes: int, steps: int) -> None:
        """The run goes on from a checkpoint after so many passes, and steps of the next."""

    def period_scored(self, record: Mapping[str, Any]) -> None:
        """Called before a period is trained on, with how the model did on it."""

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        """`planned` is the number of passes if that is fixed, and `rows` those still to train."""

    def rows_trained(self, rows: int) -> None:
        """Called after each batch."""

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        """Called once the pass has been validated."""

    def held_out_scored(
        self, parts: Parts, scored: Mapping[str, tuple[Samples, NDArray[np.float64]]]
    ) -> None:
        """Called at the end, with the `valid` and `test` samples and the scores measured."""


class Reporter(Progress):
    """Hands each pass's result to a user's function."""

    def __init__(self, callback: Callback) -> None:
        self._callback = callback

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        self._callback(result.model_dump())


class Audience(Progress):
    """Tells each of several watchers everything."""

    def __init__(self, watchers: Sequence[Progress]) -> None:
        self._watchers = watchers

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)
        return lambda *arguments: [getattr(each, name)(*arguments) for each in self._watchers]
