"""Inferring the schema of a log and of the tables joined to it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from reclick.data import attributes, kinds, lists, names, roles
from reclick.data.attributes import Join
from reclick.data.conform import conform, locating
from reclick.data.history import HistorySettings
from reclick.data.notices import Notices
from reclick.data.schema import KINDS, Column, ColumnSettings, Entity, Role, Schema
from reclick.data.table import Table
from reclick.errors import InputError, suggest

_ATTRIBUTES_IN_HISTORIES = 2


def infer_schema(
    log: Table,
    joined: list[Table],
    settings: ColumnSettings,
    history: HistorySettings,
    real_labels: bool,
    notices: Notices,
) -> tuple[Schema, list[Join]]:
    draft = _Draft.start(log, joined, settings)
    if real_labels:
        draft.settle_real_label()
    events = not real_labels and draft.settle_label(notices)
    draft.add_kinds(log)
    for join in draft.joins:
        draft.add_kinds(join.table, join.entity)
    draft.link_histories(settings.history)
    builds_histories = draft.can_build_histories(history, events)
    if events or builds_histories:
        draft.find_attributes(events, notices)
    if builds_histories:
        draft.add_built_histories(history.columns)
    if history.length == 0:
        draft.drop_histories()
    schema = Schema(
        columns=draft.in_order(),
        events=events,
        time_format=settings.time_format,
        sequences=draft.sequences(),
    )
    if not schema.features:
        reasons = "; ".join(f"{c.name}: {c.reason}" for c in schema.columns if c.role == "ignored")
        raise InputError(
            f"{log.name} has no column to learn from ({reasons or 'only a label'}). "
            "Add some, or list one under columns.category or columns.number."
        )
    return schema, draft.joins


@dataclass
class _Draft:
    """A schema in the making. Each step settles one question, and may read the earlier answers."""

    log: Table
    joins: list[Join]
    stated: dict[str, Role]
    columns: dict[str, Column]

    @classmethod
    def start(cls, log: Table, joined: list[Table], settings: ColumnSettings) -> "_Draft":
        # Joined columns get their final names only once the keys are known, so these come first.
        of_log = settings.model_copy(update=_listed_in(log, settings))
        draft = cls(log, [], {}, roles.single_roles(log, roles.stated_roles(of_log, log, [])))
        joins = [attributes.plan_join(table, draft.keys) for table in joined]
        draft.joins = attributes.rename_clashes(joins, log)
        draft.stated = roles.stated_roles(settings, log, [join.table for join in draft.joins])
        return draft

    def name_of(self, role: Role) -> str | None:
        return next((name for name, column in self.columns.items() if column.role == role), None)

    @property
    def keys(self) -> dict[Entity, str]:
        return attributes.entity_keys(self.name_of("user"), self.name_of("item"))

    @property
    def tables(self) -> list[Table]:
        return [self.log, *(join.table for join in self.joins)]

    def typed(self, name: str) -> pl.Series:
        table = next(table for table in self.tables if name in table.frame.columns)
        return conform(table, [self.columns[name]])[name]

    def change(self, name: str, **changes: Any) -> None:
        self.columns[name] = self.columns[name].model_copy(update=changes)

    def settle_real_label(self) -> None:
        label = self.name_of("label")
        if label is None:
            raise InputError(
                f"{self.log.name} has no column that is named like a label, and this loss learns "
                f"a value. Name it with --label. {suggest('', self.log.frame.columns)}"
            )
        self.change(label, real=True)
        if (labels := self.typed(label)).n_unique() == 1:
            raise InputError(
                f"Column {label!r} of {self.log.name} is {labels[0]:g} in every row. "
                "Name another column with --label."
            )

    def settle_label(self, notices: Notices) -> bool:
        """Whether the log holds events: positives only, of a user and an item."""
        can_be_events = len(self.keys) == 2
        if label := self.name_of("label"):
            classes = self.typed(label).unique().to_list()
            if classes == [1] and can_be_events:
                self.change(label, reason="all 1, so the rows are events")
                return True
            if len(classes) == 1:
                fix = "name another column with --label"
                if classes == [1]:
                    fix = "name a user and an item with --user and --item, to sample negatives"
                raise InputError(
                    f"Column {label!r} of {self.log.name} has one class: "
                    f"every row is {classes[0]}. Add rows of the other, or {fix}."
                )
            return False
        if can_be_events:
            return True
        free = [name for name in self.log.frame.columns if name not in self.columns | self.stated]
        binary = roles.binary_columns(self.log.frame, free)
        if len(binary) != 1:
            raise InputError(
                f"{self.log.name} has no column that is named like a label. Name one with --label, "
                "or for a log of positives only, name its user and item with --user and --item. "
                + suggest("", binary or self.log.frame.columns)
            )
        self.columns[binary[0]] = Column(name=binary[0], role="label", reason="the only 0/1 column")
        notices.warn(
            f"{binary[0]!r} is taken as the label. Pass --label to confirm or change that."
        )
        return False

    def add_kinds(self, table: Table, describes: Entity | None = None) -> None:
        for values in table.frame.get_columns():
            name, stated = values.name, self.stated.get(values.name)
            if name in self.columns:
                continue
            with locating(table, name):
                if stated is None:
                    self.columns[name] = kinds.infer_kind(values)
                elif stated in ("list", "vector"):
                    self.columns[name] = kinds.infer_list(values, stated)
                else:
                    self.columns[name] = Column(name=name, role=stated, reason="")
                    if stated == "number":
                        self.columns[name] = kinds.with_comma_use(self.columns[name], values)
            if self.columns[name].role == stated:
                self.change(name, reason=roles.STATED)
            if describes:
                reason = f"joined by {describes}; {self.columns[name].reason}"
                self.change(name, describes=describes, joined=True, reason=reason)

    def link_histories(self, stated: dict[str, str]) -> None:
        singles = [n for n, c in self.columns.items() if c.role in ("user", "item", "category")]
        given = {
            roles.find_anywhere(name, self.tables): roles.find_anywhere(target, self.tables)
            for name, target in stated.items()
        }
        for name, column in self.columns.items():
            if column.role != "list":
                continue
            target = given.get(name) or names.history_target(name, singles, self.name_of("item"))
            if name in given and target not in singles:
                raise InputError(
                    f"{name!r} cannot be a history of {target!r}, which is no column of IDs. "
                    f"List {target!r} under columns.category."
                )
            if target:
                why = roles.STATED if name in given else "a list named after it"
                self.change(name, history_of=target, reason=f"a history of {target}: {why}")

    def can_build_histories(self, settings: HistorySettings, events: bool) -> bool:
        has_order = self.name_of("time") is not None or settings.ordered
        possible = len(self.keys) == 2 and has_order
        given = [column.history_of for column in self.columns.values() if column.history_of]
        if (settings.length or settings.columns or settings.lag) and not possible and not given:
            raise InputError(
                "Histories need a user, an item and a time. Name them with --user, --item and "
                "--time, or state that the rows are oldest first with --set history.ordered=true."
            )
        if settings.lag and (self.name_of("time") is None or self.name_of("item") in given):
            raise InputError(
                "history.lag needs histories that are built from a time column. Drop it."
            )
        return possible and settings.length != 0 and self.name_of("item") not in given

    def find_attributes(self, events: bool, notices: Notices) -> None:
        """Mark the log's columns that follow from the item or the user.

        In an event log the others are dropped: a sampled negative has no spend or rating.
        """
        keys = {entity: self.typed(name) for entity, name in reversed(self.keys.items())}
        for name, column in self.columns.items():
            is_feature = column.role in (*KINDS, "position")
            if not is_feature or column.describes or column.history_of:
                continue
            values = self.typed(name)
            owner = next(
                (e for e, ids in keys.items() if attributes.follows_from(ids, values)), None
            )
            if events and name in self.stated and not owner:
                # Such as a price with discounts: the event's own would not fit a sampled item.
                owner = "item" if attributes.follows_from(keys["item"], values, 0.7) else None
            if owner and column.role != "position":
                self.change(
                    name, describes=owner, reason=f"fixed for each {owner}; {column.reason}"
                )
            elif events and name in self.stated:
                notices.warn(
                    f"Each sampled negative gets its event's {name!r}. If that depends on the item "
                    "that was chosen, it gives the negatives away, and is better ignored."
                )
            elif events:
                reason = "it varies with the event, so a sampled negative would have none"
                self.change(name, role="ignored", reason=reason)
                count = values.n_unique()
                if not self.name_of("label") and count <= (10 if names.says_outcome(name) else 3):
                    notices.warn(
                        "No column is named like a label, so every row counts as a positive event. "
                        f"If {name!r} is the outcome, write it as 0/1 and pass --label {name}."
                    )

    def add_built_histories(self, stated: tuple[str, ...] | None) -> None:
        item = self.keys["item"]
        choices = [
            n for n, c in self.columns.items() if c.describes == "item" and c.role == "category"
        ]
        if stated is None:
            finest = sorted(choices, key=lambda name: -self.typed(name).n_unique())
            stated = tuple(finest[:_ATTRIBUTES_IN_HISTORIES])
        for target in dict.fromkeys((item, *stated)):
            if target not in (item, *choices):
                raise InputError(
                    f"history.columns names {target!r}, which is no category of the item. "
                    + suggest(target, [item, *choices])
                )
            name = f"{target}_history"
            while name in self.columns:
                name = f"built_{name}"
            reason = "built from the user's earlier positives"
            self.columns[name] = Column(
                name=name, role="list", reason=reason, history_of=target, built=True
            )

    def drop_histories(self) -> None:
        for name, column in self.columns.items():
            if column.history_of:
                self.change(name, role="ignored", history_of=None, reason="the history length is 0")

    def sequences(self) -> tuple[tuple[str, ...], ...]:
        """Histories that are equally long in every row are taken to describe the same events."""
        together: dict[object, list[str]] = {}
        for name, column in self.columns.items():
            if column.history_of:
                sizes = (
                    None if column.built else lists.lengths(self.typed(name)).to_numpy().tobytes()
                )
                together.setdefault((column.describes, sizes), []).append(name)
        return tuple(map(tuple, together.values()))

    def in_order(self) -> tuple[Column, ...]:
        order = [name for table in self.tables for name in table.frame.columns] + list(self.columns)
        return tuple(self.columns[name] for name in dict.fromkeys(order))


def _listed_in(log: Table, settings: ColumnSettings) -> dict[str, Any]:
    """The settings that list columns, cut down to the columns of `log`."""
    listed: dict[str, Any] = {
        key: tuple(name for name in getattr(settings, key) if log.find(name))
        for key in (*KINDS, "ignore")
    }
    return {**listed, "history": {k: v for k, v in settings.history.items() if log.find(k)}}
