"""What the loop tells whoever is watching."""

from collections.abc import Mapping
from typing import Any

from reclick.config import Config


class PassResult(Config):
    number: int
    epoch: int
    period: int
    bank: int
    """From 1, as `select` numbers them."""
    fresh: bool
    """Whether the pass began with newly drawn embeddings."""
    warm_up: bool
    rows: int
    seconds: float
    """With the reset, negative sampling and batch assembly; without validation."""
    rows_per_second: float
    train_loss: float
    valid: dict[str, Any] | None


class Progress:
    """Watches a run. This one does nothing."""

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
