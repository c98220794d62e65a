"""Checking a request's records, and handing them to the pipeline as typed rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reclick.arrays.ragged import Encoded, Slices
from reclick.data.batches.samples import Samples
from reclick.data.features.base import Query
from reclick.data.parse.cells import BadValueError
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.requests.events import read_events
from reclick.data.requests.records import FieldError, Records
from reclick.data.requests.values import read_column
from reclick.data.schema.roles import Column
from reclick.data.state.events import EventLog
from reclick.data.store.columns import IdColumn, ListColumn, ids_of
from reclick.data.store.rows import Rows
from reclick.forks import check_not_forked

OF_THE_CONTEXT = ("user", "time", "group", "ignored")
"""The roles that candidates cannot have. The column that is `ignored` is a time of day."""


class RequestEncoder:
    """A list in a request may hold `longest` values. `positives` are newer than the log's."""

    def __init__(
        self, pipeline: Pipeline, longest: int, positives: Sequence[EventLog] | None = None
    ) -> None:
        self.pipeline, self._longest, self._positives = pipeline, longest, positives
        schema = self.schema = pipeline.schema
        self.columns = [*schema.given, *(c for c in schema.columns if c.role in schema.timing)]
        self.columns += [schema[column.clock] for column in self.columns if column.clock]
        """Those that a row may have. Any other is passed over."""
        self.required = [c.name for c in schema.given if c.name not in pipeline.looked_up]

    def rows(self, records: Records, events: Records | None) -> Samples:
        check_not_forked()
        newer, records = self._events(events), records.spelled_as(self.schema)
        rows = self._typed(records, self.columns, newer)
        samples = self._with(newer, rows).samples(Query(rows))
        self._check_sequences(records, _lengths(samples.by_row))
        return samples

    def ranking(self, context: Records, candidates: Records, events: Records | None) -> Samples:
        """The context is one row, which every candidate points at."""
        check_not_forked()
        context, candidates = context.spelled_as(self.schema), candidates.spelled_as(self.schema)
        varying = self._varying(context, candidates)
        newer, names = self._own_events(context, events), frozenset(c.name for c in varying)
        row = self._typed(context, [c for c in self.columns if c.name not in names], newer)
        items = self._typed(candidates, varying, newer, row)
        samples = self._with(newer, row).samples(Query(row, candidates=items, varying=names))
        self._check_sequences(context, _lengths(samples.by_row))
        self._check_sequences(candidates, _lengths(samples.by_item))
        return samples.paired(np.zeros(len(items), np.int32), np.arange(len(items)))

    def user(self, context: Records, events: Records | None) -> tuple[Pipeline, Rows]:
        """For recommending: the pipeline with the user's events, and the context as one row.

        Any column but the user may be left out, and then counts as unknown.
        """
        check_not_forked()
        context, schema = context.spelled_as(self.schema), self.schema
        context.require(schema.keys["user"], "it says whose list this is. Give an ID, or null")
        for name in sorted(context.keys & schema.item_side):
            raise context.error(0, name, "belongs to an item, and not to the context. Drop it.")
        sequences = (each for each in schema.sequences if context.keys.intersection(each))
        given = context.keys.union(*sequences)
        newer = self._own_events(context, events)
        row = self._typed(context, [c for c in self.columns if c.name in given], newer)
        return self._with(newer, row), row

    def item_ids(self, items: Sequence[Any]) -> IdColumn:
        column = self.schema[self.schema.keys["item"]]
        try:
            return ids_of(read_column(list(items), column, None, 0))
        except BadValueError as error:
            raise FieldError(f"items[{error.row}]", str(error)) from None

    def _own_events(self, context: Records, events: Records | None) -> Rows | None:
        """Events without a user are those of the context's."""
        user = self.schema.name_of("user")
        if user is not None and events is not None:
            context.require(user, "the events are this user's")
            own = {user: context.rows[0][user]}
            events = replace(
                events, rows=[own | dict(e) for e in events.spelled_as(self.schema).rows]
            )
        return self._events(events)

    def _varying(self, context: Records, candidates: Records) -> list[Column]:
        """The columns that the candidates have, and those that follow from their items."""
        item, varying = self.schema.name_of("item"), []
        item_varies = item in candidates.keys or item not in context.keys
        for column in self.columns:
            name, is_shared = column.name, self._is_given(context, column)
            if name in candidates.keys and (is_shared or column.role in OF_THE_CONTEXT):
                problem = "is in the context too" if is_shared else "belongs in the context"
                raise candidates.error(
                    candidates.having(name)[0], name, f"{problem}. Drop it here."
                )
            is_of_item = name in self.schema.item_side
            if name in candidates.keys or (is_of_item and item_varies and not is_shared):
                varying.append(column)
        names = {column.name for column in varying}
        for sequence in self.schema.sequences:
            if apart := [name for name in sequence if (name in names) != (sequence[0] in names)]:
                raise context.error(
                    0,
                    apart[0] if sequence[0] in names else sequence[0],
                    f"must stand in one place with the rest of {', '.join(sequence)}: they "
                    "describe the same events. Give them all in the context.",
                )
        return varying

    def _is_given(self, context: Records, column: Column) -> bool:
        """An item's attribute that is missing, however that is spelled, comes from its table."""
        if context.rows[0].get(column.name) is None:
            return False
        return column.describes != "item" or not (
            context.read(column, None, self._longest).missing(slice(None)).any()
        )

    def _events(self, events: Records | None) -> Rows | None:
        if events is None and self.pipeline.needs_events:
            raise FieldError(
                "events",
                "is missing: this model was saved without its events (carry=false). "
                "Give the user's events, or [] if there are none.",
            )
        if events and not self.schema.reads_events:
            raise FieldError(
                events.name, "is of no use: this model builds no histories or signals. Drop it."
            )
        if events is None or not (events or self.pipeline.needs_events):
            return None
        rows = read_events(events, self.schema, self._longest)
        for name in self.pipeline.lacking:
            if events and not rows.has(name):
                raise FieldError(
                    f"events[0].{name}",
                    "is missing: histories hold it, and this model was saved without its tables.",
                )
        return rows

    def _with(self, events: Rows | None, rows: Rows) -> Pipeline:
        """The pipeline with a request's events. Only the log of its own users is copied."""
        pipeline = self.pipeline
        if events is None and self._positives is None:
            return pipeline
        if (log := pipeline.log) is not None:
            log = log.of_users(rows.ids("user"), self._positives or ())
        pipeline = replace(pipeline, log=log)
        return pipeline if events is None else pipeline.with_newer_events(events)

    def _typed(
        self,
        records: Records,
        columns: list[Column],
        events: Rows | None,
        context: Rows | None = None,
    ) -> Rows:
        """Candidates take the user and the item from their `context`, if that has them."""
        first, keys = np.zeros(len(records), np.int32), self.schema.keys.values()
        own = {k: context.column(k).take(first) for k in keys if context and context.has(k)}
        for column in columns:
            name = column.name
            if name in self.required and not (column.describes and events and events.has(name)):
                records.require(name, "the model was trained on it. Give a value, or null")
            if name in records.keys and column.role != "ignored":
                own[name] = records.read(column, self.schema.time_format, self._longest)
        lists = {n: np.diff(v.offsets) for n, v in own.items() if isinstance(v, ListColumn)}
        self._check_sequences(records, lists)
        return Rows.of_columns(self.schema, own, len(records))

    def _check_sequences(self, records: Records, lengths: dict[str, np.ndarray]) -> None:
        for sequence in self.schema.sequences:
            present = [name for name in sequence if name in lengths]
            for name in present[1:]:
                if (differs := lengths[name] != lengths[present[0]]).any():
                    row = int(differs.argmax())
                    raise records.error(
                        row,
                        name,
                        f"holds {lengths[name][row]} values, but {present[0]!r} holds "
                        f"{lengths[present[0]][row]}. They describe the same events, so make them "
                        "equally long.",
                    )


def _lengths(encoded: Mapping[str, Encoded]) -> dict[str, np.ndarray]:
    return {name: v.stops - v.starts for name, v in encoded.items() if isinstance(v, Slices)}
