"""What the loop tells whoever is watching."""

from dataclasses import dataclass

from reclick.metrics import Metrics


@dataclass(frozen=True)
class PassResult:
    number: int
    epoch: int
    reset: bool
    """Whether the pass began by replacing trained embeddings with fresh ones."""
    warm_up: bool
    rows: int
    seconds: float
    """With the reset, negative sampling and batch assembly; without validation."""
    rows_per_second: float
    train_loss: float
    valid: Metrics | None


class Progress:
    """Watches a run. This one does nothing."""

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        """`planned` is the number of passes, if it is fixed."""

    def rows_trained(self, rows: int) -> None:
        """Called after each batch."""

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        """Called once the pass has been validated."""
