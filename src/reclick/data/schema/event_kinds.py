"""A log with one row for each event, and a column that says which kind it is."""

from reclick.config import Config

MERGED, SHOWN, PREDICTED, FIRST_OTHER = -1, 0, 1, 2
"""The labels of such rows. An action is MERGED once it has become its showing's label."""


class EventKinds(Config):
    """Kinds are in lower case."""

    predicted: tuple[str, ...]
    shown: tuple[str, ...] = ()
    """The rows that are labelled. Without any, the predicted ones get sampled negatives."""
    others: tuple[str, ...] = ()
    """Commonest first. They enter histories and signals, and are not trained on."""
    visitor: str | None = None
    """The column that ties a guest's action to its showing, such as a session's ID."""
    window: float | None = None
    """How many seconds an action may come after its showing."""

    @property
    def labels(self) -> dict[str, int]:
        others = {kind: FIRST_OTHER + at for at, kind in enumerate(self.others)}
        return others | dict.fromkeys(self.shown, SHOWN) | dict.fromkeys(self.predicted, PREDICTED)

    @property
    def unknown(self) -> int:
        """The label of a kind that training did not have."""
        return FIRST_OTHER + len(self.others)

    @property
    def needs_matching(self) -> bool:
        """A predicted kind that is itself a showing labels only its own row."""
        return bool(self.shown) and set(self.predicted).isdisjoint(self.shown)

    @property
    def name(self) -> str:
        return " or ".join(self.predicted)
