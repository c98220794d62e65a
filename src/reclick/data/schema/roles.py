"""The schema: what each column is for, and why."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from reclick.config import Config, Names
from reclick.data.schema.event_kinds import EventKinds
from reclick.data.schema.history_settings import Seconds
from reclick.data.schema.outcomes import Outcome, is_outcome_key

Entity = Literal["user", "item"]
Comma = Literal["decimals", "decimals after dots", "thousands"]
TimePart = Literal["hour", "weekday"]
Role = Literal[
    "label", "outcome", "weight", "user", "item", "group", "time", "position",
    "category", "number", "list", "vector", "text", "ignored",
]  # fmt: skip

ENTITIES: tuple[Entity, ...] = ("user", "item")
SINGLE_ROLES: tuple[Role, ...] = ("label", "weight", "user", "item", "group", "time", "position")
KINDS: tuple[Role, ...] = ("category", "number", "list", "vector", "text")
FEATURE_ROLES: tuple[Role, ...] = ("user", "item", "position", *KINDS)


def _with_commas(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


class ColumnSettings(Config):
    """Roles that the user states. Every other column's role is inferred."""

    label: Annotated[str | None, BeforeValidator(_with_commas)] = None
    """The column that says whether the row was clicked, or the kind of event; or several."""
    threshold: float | None = None
    """The lowest rating, or other amount, that is a positive. Unset: 4 of 5, 7 of 10, 70 of 100."""
    weight: str | None = None
    """The column that says how much a row counts, in the loss and in the metrics."""
    user: str | None = None
    """The column of user IDs."""
    item: str | None = None
    """The column of item IDs."""
    group: str | None = None
    """The column that marks the rows of one request or basket."""
    time: str | None = None
    """The column that says when the row happened."""
    clock: str | None = None
    """The column with the time of day, where the time column has only the date."""
    time_format: str | None = None
    """`day-first`, `month-first`, `counter` or a strftime form, where the times do not show it."""
    time_features: bool = True
    """Whether the hour and the weekday of the time are features."""
    position: str | None = None
    """The column with the slot that the item was shown in: trained on, fixed when scoring."""
    category: Names = ()
    """Columns to read as IDs."""
    number: Names = ()
    """Columns to read as quantities."""
    list: Names = ()
    """Columns to read as lists of IDs."""
    vector: Names = ()
    """Columns to read as fixed-length lists of numbers."""
    text: Names = ()
    """Columns to read as free text."""
    history: dict[str, str] = {}  # noqa: RUF012
    """Lists that are histories, each with the column whose IDs it holds."""
    ignore: Names = ()
    """Columns to leave out."""
    event: str | None = None
    """The column that says which kind of event a row is, such as a view or a purchase."""
    shown: Names = ()
    """The kinds of event that the predicted kind labels. Unset: those named like `impression`."""
    window: Seconds | None = None
    """How long after its showing an action may come: seconds, or as in 30m. Unset: any time."""
    impressions: str | None = None
    """For rows of counts: the column of impressions, out of which the label counts the clicks."""


class Column(Config):
    name: str
    role: Role
    reason: str
    describes: Entity | None = None
    """Set if the value follows from the user or the item, and so can be looked up."""
    joined: bool = False
    """Whether it came from a joined table, and so cannot be found again in the log."""
    history_of: str | None = None
    """For a history: the column whose table it shares."""
    built: bool = False
    """A history that is cut from the event log, and is in no file."""
    derived: TimePart | None = None
    """The part of the row's time that it holds. It is in no file."""
    threshold: float | None = None
    """For a label that is a rating: the lowest that is a positive."""
    negative: int = 0
    """For a label of two classes: whether training's negatives were written 0 or -1."""
    clock: str | None = None
    """For a time that is a date: the column with the time of day."""
    missing: tuple[str, ...] = ()
    """Words such as NA, which here stand for no ID."""
    real: bool = False
    """A label that is any number, not a click."""
    has_gaps: bool = False
    """A label that a row may lack, as one of several outcomes."""
    separator: str | None = None
    """What stands between the values of a list that is stored as text."""
    comma: Comma | None = None
    """What a comma marks in a number that is stored as text."""
    width: int = 0
    """The length of a vector."""
    kinds: EventKinds | None = None
    """For a label that is a column of kinds of event."""
    out_of: str | None = None
    """For a label that counts clicks: the column that counts impressions, and is the weight."""
    joined_by: tuple[str, ...] = ()
    """The keys of the table that brought it, if they are not the user or the item."""
    as_written: bool = False
    """Whether bytes are read as hexadecimal and `1e+05` as text, as before format version 3."""

    @property
    def has_many_ids(self) -> bool:
        """Whether a row has a list of table rows. A text has one for each of its words."""
        return self.role in ("list", "text")


class Schema(Config):
    columns: tuple[Column, ...]
    events: bool
    """Whether the rows are positives only, so that negatives are sampled."""
    format: str = "frame"
    """The format of the log that it was inferred from."""
    time_format: str | None = None
    sequences: tuple[tuple[str, ...], ...] = ()
    """The histories, with those that describe the same events side by side."""
    keeps_events: bool = False
    """Whether a feature has state of its own that events update."""
    outcomes: tuple[Outcome, ...] = ()
    """Empty with one label. The first is the label, and the others have the role `outcome`."""

    def __getitem__(self, name: str) -> Column:
        if is_outcome_key(name):
            return Column(name=name, role="number", reason="")
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in reversed(self.columns)}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic would hand the index of the old columns on to the copy."""
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("_by_name", None)
        return copy

    def name_of(self, role: Role) -> str | None:
        return next((column.name for column in self.columns if column.role == role), None)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.role == "label")

    @property
    def outcome_names(self) -> list[str]:
        return [each.name for each in self.outcomes]

    @property
    def real_labels(self) -> bool:
        return any(column.real and column.role == "label" for column in self.columns)

    def is_real(self, outcome: int) -> bool:
        return self.outcomes[outcome].real if outcome else self.real_labels

    @property
    def kinds(self) -> EventKinds | None:
        return next((column.kinds for column in self.columns if column.kinds), None)

    @property
    def impressions(self) -> str | None:
        """The column that counts them, if rows are counts."""
        return next((column.out_of for column in self.columns if column.out_of), None)

    @property
    def features(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role in FEATURE_ROLES)

    @property
    def built(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.built)

    @property
    def given(self) -> tuple[Column, ...]:
        """The features that a scored row brings, or that a table has for its user or item."""
        return tuple(c for c in self.features if not (c.built or c.derived or c.role == "position"))

    @property
    def reads_events(self) -> bool:
        """Whether any input depends on the events before its row."""
        return self.keeps_events or bool(self.built)

    @property
    def timing(self) -> tuple[Role, ...]:
        """The roles that place a scored row in time, as far as any input depends on that."""
        if self.reads_events:
            return "time", "group"
        return ("time",) if any(column.derived for column in self.columns) else ()

    @property
    def keys(self) -> dict[Entity, str]:
        return entity_keys(self.name_of("user"), self.name_of("item"))

    @property
    def item_side(self) -> frozenset[str]:
        """The item's column, and those that follow from it."""
        return frozenset(c.name for c in self.features if "item" in (c.role, c.describes))

    @property
    def read(self) -> tuple[Column, ...]:
        """The columns that the log itself had, in its order."""
        own = (c for c in self.columns if not (c.joined or c.joined_by))
        return tuple(c for c in own if not (c.built or c.derived))

    def attributes(self, entity: Entity) -> tuple[Column, ...]:
        return tuple(column for column in self.features if column.describes == entity)


def is_of_events(column: Column) -> bool:
    """Whether an event may bring it: its keys, their attributes, and the row's own categories."""
    return column.role in (*ENTITIES, "category") or column.describes is not None


def entity_keys(user: str | None, item: str | None) -> dict[Entity, str]:
    return {entity: key for entity, key in zip(ENTITIES, (user, item), strict=True) if key}
