"""What a run reports. `model.summary` is a `Summary` as a dict."""

from typing import Any

from reclick.config import Config
from reclick.evaluation.periods import PeriodResult
from reclick.losses.base import Meaning
from reclick.metrics import Metrics
from reclick.recommendation.baselines import Baselines
from reclick.training.results import PassResult
from reclick.training.schedules.choice import Choice


class Summary(Config):
    passes: list[PassResult]
    kept_pass: int
    """The number of the pass that was chosen, or of the best in an ensemble."""
    members: list[int]
    """The numbers of the passes whose models score."""
    valid: Metrics | None
    test: Metrics | None
    caught_up: int = 0
    """How many held-out rows the model was trained on after `valid` and `test` were measured."""
    choice: Choice | None
    evidence: dict[str, Any]
    baselines: Baselines = {}  # noqa: RUF012
    """The simple rules, on the test rows, or else on those of `valid`."""
    periods: list[PeriodResult]
    drops: list[str]
    """A warning for each sharp change from one period to the next."""
    gate: list[str] = []  # noqa: RUF012
    """What the gate of an update could not judge."""
    score_kind: Meaning
    score_note: str
    loss: str
    ranks: int = 1
    data: dict[str, Any] = {}  # noqa: RUF012
    settings: dict[str, Any] = {}  # noqa: RUF012

    @property
    def held_out(self) -> dict[str, Metrics]:
        """The metrics of those of `valid` and `test` that were measured."""
        return {name: each for name, each in (("valid", self.valid), ("test", self.test)) if each}


OF_THE_FIRST_RUN = {"choice", "data", "settings"}
"""The fields that an update leaves as they are."""
