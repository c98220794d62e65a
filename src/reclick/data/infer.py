"""Inferring the schema of a log and of the tables joined to it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from reclick.data import attributes, kinds, labels, lists, names, roles, time_roles, times
from reclick.data.attributes import Join
from reclick.data.conform import BadRowsError, conform, locating
from reclick.data.history import HistorySettings
from reclick.data.notices import Notices
from reclick.data.schema import KINDS, Column, ColumnSettings, Entity, Role, Schema
from reclick.data.table import Table
from reclick.data.values import usual_comma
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
    rows = len(log)
    while True:
        try:
            return _infer(log, joined, settings, history, real_labels, notices)
        except BadRowsError as error:
            # Where most rows are bad, the fault lies with the column.
            if not log.skips_broken or error.table is not log or 2 * (~error.bad).sum() < rows:
                raise
            log = log.filter(~error.bad)


def _infer(
    log: Table,
    joined: list[Table],
    settings: ColumnSettings,
    history: HistorySettings,
    real_labels: bool,
    notices: Notices,
) -> tuple[Schema, list[Join]]:
    draft = _Draft.start(log, joined, settings)
    events = draft.settle_label(settings.threshold, real_labels, notices)
    time_format = draft.settle_time(settings.time_format or log.time_format)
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
    if (time := draft.name_of("time")) and time_format != times.COUNTER:
        moments = conform(log, [draft.columns[time]], time_format).to_series()
        time_roles.note_strays(moments, notices)
        if settings.time_features:
            derived = time_roles.derived_columns(moments, draft.columns)
            draft.columns |= {column.name: column for column in derived}
    draft.note_ids(notices)
    schema = Schema(
        columns=draft.in_order(),
        events=events,
        format=log.format,
        time_format=time_format,
        sequences=draft.sequences(),
    )
    if all(column.derived for column in schema.features):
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

    def settle_label(self, threshold: float | None, is_real: bool, notices: Notices) -> bool:
        """Whether the log holds events: positives only, of a user and an item."""
        free = [name for name in self.log.frame.columns if name not in self.columns | self.stated]
        if threshold is None and not is_real:
            ignored = {name for name, hint in self.log.hinted.items() if hint.role == "ignored"}
            free = [name for name in free if name not in ignored]
        name, can_be_events, events = self.name_of("label"), len(self.keys) == 2, False
        label = self.columns[name] if name else None
        if label is None and (can_be_events or is_real or threshold is not None):
            label = labels.find_rating(self.log, free, self.keys)
        if is_real:
            label = labels.as_value(self.log, label)
        elif label is not None:
            label, events = labels.as_click(self.log, label, threshold, can_be_events, notices)
        elif threshold is not None:
            raise InputError("columns.threshold needs a rating or an amount. Name it with --label.")
        elif can_be_events:
            return True
        else:
            label = labels.only_binary(self.log, free, notices)
        self.columns[label.name] = label
        return events

    def settle_time(self, known: str | None) -> str | None:
        """The form of the times."""
        if known is not None or (name := self.name_of("time")) is None:
            return known
        with locating(self.log, name):
            found = times.settle_format(self.log.frame[name])
        if found is not None:
            form = "they give an order, not dates" if found == times.COUNTER else f"read as {found}"
            self.change(name, reason=f"{self.columns[name].reason}; {form}")
        return found

    def note_ids(self, notices: Notices) -> None:
        own = [self.columns[name] for name in self.log.frame.columns]
        if dropped := [c.name for c in own if c.reason in (kinds.ROW_NUMBER, kinds.ROW_ID)]:
            notices.note(f"Left out as row numbers or row IDs: {', '.join(dropped)}.")
        for name in self.keys.values():
            ids = self.log.frame[name]
            if ids.dtype == pl.String and ids.str.contains(r"^\d[.,]\d+[eE]\+\d\d$").any():
                notices.warn(
                    f"Column {name!r} has IDs written like 1.23457E+18, which have lost digits, "
                    "as in a spreadsheet. Export them as text."
                )

    def add_kinds(self, table: Table, describes: Entity | None = None) -> None:
        hints = table.hinted
        usual = usual_comma(
            v for v in table.frame if not (names.says_id(v.name) or names.says_list(v.name))
        )
        for values in table.frame.get_columns():
            name, stated = values.name, self.stated.get(values.name)
            if name in self.columns and describes:
                continue
            with locating(table, name):
                column = self.columns.get(name) or kinds.kind_of(
                    values, stated, hints.get(name), usual
                )
                self.columns[name] = kinds.with_spelling(column, values, usual)
            if column.role == stated and stated in (*KINDS, "ignored"):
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
            hinted = column.history_of if column.history_of in singles else None
            self.change(name, history_of=None)
            target = (
                given.get(name)
                or hinted
                or names.history_target(name, singles, self.name_of("item"))
            )
            if name in given and target not in singles:
                raise InputError(
                    f"{name!r} cannot be a history of {target!r}, which is no column of IDs. "
                    f"List {target!r} under columns.category."
                )
            if target:
                why = (
                    roles.STATED
                    if name in given
                    else column.reason
                    if hinted
                    else "a list named after it"
                )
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
