"""From a request's records to samples, as `Pipeline` makes them from a file."""

from dataclasses import replace

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays.ragged import Encoded, Slices
from reclick.data.batches.samples import Samples
from reclick.data.features.encoder import UNKNOWN, table_of
from reclick.data.parse.times import DAY, time_part
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.requests.attributes import Attributes, Columns
from reclick.data.requests.histories import Histories, coded, read_events
from reclick.data.requests.index import IndexedVocabulary
from reclick.data.requests.records import FieldError, Records
from reclick.data.schema.roles import Column
from reclick.data.store.builders import stored
from reclick.data.store.columns import NO_TIME, ListColumn, TypedColumn
from reclick.data.store.rows import Rows

_TIMING = ("time", "group", "ignored")
"""The roles of the columns that are no features. The one that is `ignored` is a time of day."""
OF_THE_CONTEXT = ("user", *_TIMING)
_HOUR = DAY // 24
_WEEK = _HOUR * np.arange(7 * 24)


class RequestEncoder:
    """Indexes the vocabularies, tables and events once. A list may hold `longest` values."""

    def __init__(self, pipeline: Pipeline, longest: int) -> None:
        indexed = {n: IndexedVocabulary.of(v) for n, v in pipeline.encoder.vocabularies.items()}
        pipeline = replace(pipeline, encoder=replace(pipeline.encoder, vocabularies={**indexed}))
        self._pipeline, self._longest, self.schema = pipeline, longest, pipeline.schema
        schema, self._attributes = self.schema, Attributes(pipeline)
        self._histories = Histories(pipeline, self._attributes) if schema.built else None
        week = pl.Series(_WEEK).extend_constant(None, 1)
        self._derived = {
            column.name: np.asarray(pipeline._encode(column, stored(time_part(week, part), column)))
            for column in schema.features
            if (part := column.derived)
        }
        """For each hour of a week, and then for a row without a time."""
        self._features = [
            c for c in schema.features if not (c.built or c.derived or c.role == "position")
        ]
        timing = ("time", "group") if schema.built else ("time",) if self._derived else ()
        self.columns = [*self._features, *(c for c in schema.columns if c.role in timing)]
        self.columns += [schema[column.clock] for column in self.columns if column.clock]
        """Those that a row may have. Any other is passed over."""
        self.required = [c.name for c in self._features if c.name not in self._attributes.stored]

    def rows(self, rows: Records, events: Records | None) -> Samples:
        newer = self._events(events)
        rows = rows.spelled_as(self.schema)
        by_row = self._encode(rows, self.columns, {}, newer, is_context=True)
        return _samples(by_row, np.arange(len(rows)))

    def ranking(self, context: Records, candidates: Records, events: Records | None) -> Samples:
        """The context is one row, which every candidate points at."""
        context, candidates = context.spelled_as(self.schema), candidates.spelled_as(self.schema)
        varying = self._varying(context, candidates)
        user, count = self.schema.name_of("user"), len(candidates)
        if user is not None and events is not None:
            context.require(user, "the events are this user's")
            own = {user: context.rows[0][user]}
            events = replace(
                events, rows=[own | dict(e) for e in events.spelled_as(self.schema).rows]
            )
        newer, shared = self._events(events), dict[str, TypedColumn]()
        names = {column.name for column in varying}
        fixed = [column for column in self.columns if column.name not in names]
        by_row = self._encode(context, fixed, shared, newer, is_context=True)
        first = np.zeros(count, np.int32)
        keys = {k: shared[k].take(first) for k in self._pipeline.keys.values() if k in shared}
        by_item = self._encode(candidates, varying, keys, newer, is_context=False)
        return replace(_samples(by_row, first), by_item=by_item, items=np.arange(count))

    def unseen(self, samples: Samples) -> dict[str, tuple[int, int]]:
        """For each column of IDs: how many values are missing or new, and out of how many."""
        counts, encoded = {}, samples.by_row | samples.by_item
        for column in self.schema.features:
            is_made = column.built or column.role == "position"
            if not is_made and table_of(column) in self._pipeline.encoder.vocabularies:
                ids = encoded[column.name]
                ids = (
                    ids.take(np.arange(len(ids.starts))).values if isinstance(ids, Slices) else ids
                )
                counts[column.name] = int(np.count_nonzero(ids == UNKNOWN)), len(ids)
        return counts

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
            is_of_item = name == item or column.describes == "item"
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
        if events is not None and self._histories is not None:
            return read_events(events, self.schema, self._longest)
        if events:
            raise FieldError(events.name, "is of no use: this model builds no histories. Drop it.")
        return None

    def _encode(
        self,
        records: Records,
        columns: list[Column],
        own: dict[str, TypedColumn],
        events: Rows | None,
        is_context: bool,
    ) -> dict[str, Encoded]:
        """`own` gains the typed columns. The context's rows get all that follows from the time."""
        newer: Columns = events.store.columns if events else {}
        for column in columns:
            if column.name in self.required and not (column.describes and column.name in newer):
                records.require(column.name, "the model was trained on it. Give a value, or null")
            if column.name in records.keys and column.role != "ignored":
                own[column.name] = records.read(column, self.schema.time_format, self._longest)
        features = [column for column in columns if column.role not in _TIMING]
        encoded = self._attributes.encode(features, own, newer)
        lists = {n: np.diff(v.offsets) for n, v in own.items() if isinstance(v, ListColumn)}
        self._check_sequences(records, lists)
        lists = {n: v.stops - v.starts for n, v in encoded.items() if isinstance(v, Slices)}
        self._check_sequences(records, lists)
        if is_context:
            encoded |= self._made(coded(self.schema, own, len(records)), events)
        return encoded

    def _made(self, rows: Rows, events: Rows | None) -> dict[str, Encoded]:
        made = self._histories.of(rows, events) if self._histories else {}
        if position := self.schema.name_of("position"):
            top = self._pipeline.encoder.transforms.scoring_position
            made[position] = np.full(len(rows), top, np.int32)
        hours = np.where(rows.times == NO_TIME, -1, rows.times // _HOUR % len(_WEEK))
        return made | {name: by_hour[hours] for name, by_hour in self._derived.items()}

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


def _samples(by_row: dict[str, Encoded], rows: arrays.Indices) -> Samples:
    return Samples(
        by_row, rows, np.zeros((len(rows), 1), np.float32), np.ones(len(rows), np.float32)
    )
