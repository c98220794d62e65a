"""Several labels of the same rows, which one model predicts together."""

from collections.abc import Sequence

from pydantic import NonNegativeFloat

from reclick.config import Config
from reclick.data.schema.history_settings import Seconds
from reclick.errors import InputError, suggest

_MARK = "\0"


class OutcomeSettings(Config):
    """For `--label click,like`. Each is set by outcome, as in `outcomes.weight.like=2`."""

    loss: dict[str, str] = {}  # noqa: RUF012
    """The losses of all but the first. Unset: `bce`, or for a value `ziln` or `mse`."""
    weight: dict[str, NonNegativeFloat] = {}  # noqa: RUF012
    """How much each counts, in the loss and in choosing a pass. Unset: 1."""
    after: dict[str, str] = {}  # noqa: RUF012
    """The outcome that each can only follow, or `none`. Unset: as the log shows."""
    delay: dict[str, Seconds] = {}  # noqa: RUF012
    """How long each may take to arrive, as in 7d. A younger label is masked."""


class Outcome(Config):
    name: str
    """That of its column, or of its kind of event."""
    loss: str = "bce"
    """The first outcome has the model's own."""
    real: bool = False
    kinds: tuple[str, ...] = ()
    after: str | None = None

    @property
    def key(self) -> str:
        """The name of its labels among the typed columns, where a masked one is NaN."""
        return _MARK + self.name


def is_outcome_key(name: str) -> bool:
    return name.startswith(_MARK)


def score_column(outcome: str) -> str:
    return f"score_{outcome}"


def column_of(outcome: str | None, outcomes: Sequence[str]) -> str:
    """The column with the scores of an outcome that the user names, or else of the first."""
    if outcome is not None and outcome not in outcomes:
        hint = suggest(outcome, outcomes) if outcomes else "It has one label, so name none."
        raise InputError(f"This model has no outcome {outcome!r}. {hint}")
    return "score" if outcome is None else score_column(outcome)
