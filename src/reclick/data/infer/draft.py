"""A schema in the making: the label, the time, and each other column's kind."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from reclick.data.infer import event_kinds, kinds, labels, roles, texts
from reclick.data.infer import joins as attributes
from reclick.data.infer.joins import Join
from reclick.data.parse import clocks, spellings, times
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.numbers import usual_comma
from reclick.data.parse.typed import conform, locating
from reclick.data.schema import names
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import (
    KINDS,
    SINGLE_ROLES,
    Column,
    ColumnSettings,
    Entity,
    Role,
    entity_keys,
)
from reclick.errors import InputError


@dataclass
class Draft:
    """Each step settles one question, and may read the earlier answers."""

    log: Chunk
    joins: list[Join]
    stated: dict[str, Role]
    columns: dict[str, Column]

    @classmethod
    def start(cls, log: Chunk, joined: list[Chunk], settings: ColumnSettings) -> "Draft":
        # Joined columns get their final names only once the keys are known, so these come first.
        for role in SINGLE_ROLES:
            if (name := getattr(settings, role)) is not None:
                log.require(name, f"given as the {role}")
        draft = cls(log, [], {}, roles.single_roles(log, roles.stated_in(log, settings)))
        joins = [attributes.plan_join(table, draft.keys) for table in joined]
        draft.joins = attributes.rename_clashes(joins, log)
        draft.stated = roles.stated_roles(settings, log, [join.table for join in draft.joins])
        return draft

    def name_of(self, role: Role) -> str | None:
        return next((name for name, column in self.columns.items() if column.role == role), None)

    @property
    def keys(self) -> dict[Entity, str]:
        return entity_keys(self.name_of("user"), self.name_of("item"))

    @property
    def tables(self) -> list[Chunk]:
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
        if label is not None and (label.kinds or label.out_of):
            return label.kinds is not None and not label.kinds.shown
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
        labels.warn_of_unrated(self.log, label, can_be_events, notices)
        self.columns[label.name] = label
        return events

    def settle_time(self, known: str | None) -> str | None:
        """The format of the times: `known`, or else what the time column shows."""
        if known is not None or (name := self.name_of("time")) is None:
            return known
        with locating(self.log, name):
            found = times.settle_format(self.log.frame[name])
        if found is not None:
            form = "they give an order, not dates" if found == times.COUNTER else f"read as {found}"
            self.change(name, reason=f"{self.columns[name].reason}; {form}")
        return found

    def settle_clock(self, stated: str | None, time_format: str | None) -> None:
        """A date takes its time of day from a column beside it."""
        if (time := self.name_of("time")) is None:
            if stated is not None:
                raise InputError("columns.clock needs a column of dates. Name it with --time.")
            return
        frame, clock = self.log.frame, stated and self.log.find(stated)
        for name in frame.columns:
            is_free = not clock and name not in self.columns | self.stated
            if is_free and names.says_clock_of(name, time) and clocks.are_clocks(frame[name]):
                dates = conform(self.log, [self.columns[time]], time_format).to_series()
                is_filled = frame[name].count() >= dates.count()
                clock = name if is_filled and clocks.are_whole_days(dates) else None
        if clock:
            self.change(time, clock=clock, reason=f"{self.columns[time].reason}; with {clock}")
            reason = f"the time of day, which is read with {time}"
            self.columns[clock] = Column(name=clock, role="ignored", reason=reason)
            self.stated.pop(clock, None)

    def note_ids(self, notices: Notices) -> None:
        own = [self.columns[name] for name in self.log.frame.columns]
        if dropped := [c.name for c in own if c.reason in (kinds.ROW_NUMBER, kinds.ROW_ID)]:
            notices.note(f"Left out as row numbers or row IDs: {', '.join(dropped)}.")
        if (user := self.name_of("user")) and (lacking := self.typed(user).null_count()):
            words = "".join(f", or {word}" for word in self.columns[user].missing)
            fuller = roles.fuller_user(self.log.frame, user, self.log.frame.columns)
            notices.note(
                f"{lacking:,} of the {len(self.log):,} rows examined have no {user}{words}. "
                "They get the unknown user, and share no history."
                + f" To tell their users apart, pass --user {fuller}."
                * bool(fuller)
            )
        for name in self.keys.values():
            if spellings.have_lost_digits(self.log.frame[name]):
                notices.warn(
                    f"Column {name!r} has IDs written like 1.23457E+18, which have lost digits, "
                    "as in a spreadsheet. Export them as text."
                )

    def add_kinds(self, table: Chunk, describes: Entity | None = None) -> None:
        hints = table.hinted
        usual = table.comma or usual_comma(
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
                if not (describes or stated or name in hints):
                    column = texts.unless_written_later(column, values)
                self.columns[name] = kinds.with_spelling(column, values, usual)
            if column.role == stated and stated in (*KINDS, "ignored"):
                self.change(name, reason=roles.STATED)
            if describes:
                reason = f"joined by {describes}; {self.columns[name].reason}"
                self.change(name, describes=describes, joined=True, reason=reason)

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
            if not events and values.n_unique() == 1:
                continue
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
                if self.name_of("label") or event_kinds.warn_of_kinds(values, notices):
                    continue
                if names.may_say_rating(name):
                    notices.warn(
                        f"Column {name!r} is not taken as a rating, so every row counts as a "
                        "positive event. If it is the user's own rating, remove the rows "
                        f"that have none and pass --label {name}."
                    )
                elif values.n_unique() <= (10 if names.says_outcome(name) else 3):
                    notices.warn(
                        "No column is named like a label, so every row counts as a positive event. "
                        f"If {name!r} is the outcome, write it as 0/1 and pass --label {name}."
                    )

    def in_order(self) -> tuple[Column, ...]:
        order = [name for table in self.tables for name in table.frame.columns] + list(self.columns)
        return tuple(self.columns[name] for name in dict.fromkeys(order))
