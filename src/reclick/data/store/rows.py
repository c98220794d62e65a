"""Typed rows: a selection from a store, which copies none of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays import Array, Indices, Places
from reclick.data.parse.typed import TypedChunk
from reclick.data.schema.event_kinds import FIRST_OTHER, MERGED
from reclick.data.schema.outcomes import Outcome
from reclick.data.schema.roles import Entity, Role, Schema
from reclick.data.store import columns
from reclick.data.store.backing import Store
from reclick.data.store.builders import stored
from reclick.data.store.columns import NO_TIME, IdColumn, NumberColumn, TypedColumn
from reclick.data.store.fingerprint import fingerprint

_HELD_OUT = ("held-out rows",)


@dataclass(frozen=True)
class Rows:
    store: Store
    places: Places
    ledger: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    """What `ledger_entries` has worked out so far, by rule."""

    @classmethod
    def of(cls, pieces: Iterable[TypedChunk]) -> "Rows":
        store = Store.of(pieces)
        return cls(store, slice(0, len(store)))

    @classmethod
    def of_columns(
        cls,
        schema: Schema,
        given: Mapping[str, TypedColumn],
        size: int,
        labels: Array | None = None,
    ) -> "Rows":
        """Rows that come from no file."""
        time = given.get(schema.name_of("time") or "")
        times = time.values if isinstance(time, NumberColumn) else np.full(size, NO_TIME)
        files = arrays.constant(size, 0, np.int32)
        return cls(Store(schema, dict(given), labels, times, files, ("",)), slice(0, size))

    def __len__(self) -> int:
        places = self.places
        return places.stop - places.start if isinstance(places, slice) else len(places)

    @property
    def schema(self) -> Schema:
        return self.store.schema

    def take(self, places: Places) -> "Rows":
        own = self.places
        if not isinstance(own, slice):
            return Rows(self.store, arrays.gather(own, places))
        if isinstance(places, slice):
            end = min(own.start + places.stop, own.stop)
            return Rows(self.store, slice(own.start + places.start, end))
        return Rows(self.store, arrays.computed(len(places), lambda at: places[at] + own.start))

    def filter(self, keep: NDArray[np.bool_]) -> "Rows":
        first, count = int(keep.argmax()) if len(keep) else 0, int(np.count_nonzero(keep))
        is_a_run = keep[first : first + count].all()
        return self.take(slice(first, first + count) if is_a_run else arrays.where(keep))

    @cached_property
    def with_other_kinds(self) -> "Rows":
        """These rows, and the events of kinds that are not predicted which go with them."""
        if self.schema.kinds is None or self.store.labels is None:
            return self
        if len(self) == len(self.store):
            return self
        owners, chosen = self.store.owners, arrays.zeros(len(self.store) + 1, bool)
        chosen[self.places] = True
        is_other = np.asarray(self.store.labels) >= FIRST_OTHER
        taken = arrays.computed(
            len(owners), lambda at: chosen[at] | (is_other[at] & chosen[owners[at]])
        )
        return Rows(self.store, arrays.where(taken))

    @property
    def without_other_kinds(self) -> "Rows":
        if self.schema.kinds is None or (labels := self.labels) is None:
            return self
        return self.filter((labels > MERGED) & (labels < FIRST_OTHER))

    @property
    def impressions(self) -> Array | None:
        """For rows of counts: how many each stands for."""
        if (name := self.schema.impressions) is None:
            return None
        if not self.has(name):
            return np.ones(len(self))
        column = self.column(name)
        assert isinstance(column, NumberColumn)
        return column.values

    def count(self, only_positives: bool = False) -> int:
        """A row of counts stands for a row for each impression."""
        if (sizes := self.impressions) is None:
            return int(np.count_nonzero(self.positive)) if only_positives else len(self)
        return round(float(sizes.sum(where=self.positive if only_positives else True, dtype=float)))

    def balanced(self, most: int, random: np.random.Generator) -> "Rows":
        """About `most` rows of a common class, and all of a rare one."""
        positive = self.positive
        count = int(np.count_nonzero(positive))
        shares = most / max(count, 1), most / max(len(self) - count, 1)

        def drawn(at: slice) -> Array:
            return np.asarray(random.random(at.stop - at.start) < np.where(positive[at], *shares))

        return self.filter(arrays.computed(len(self), drawn))

    def has(self, name: str | None) -> bool:
        return name in self.store.columns

    def column(self, name: str) -> TypedColumn:
        """A column that these rows lack is missing in each."""
        if self.has(name):
            return self.store.columns[name].take(self.places)
        column = self.schema[name]
        nothing = pl.Series([None], dtype=pl.List(pl.Int64) if column.role == "list" else None)
        return stored(nothing, column).take(arrays.constant(len(self), 0, np.int32))

    def ids(self, entity: Entity) -> IdColumn:
        return columns.ids_of(self.column(str(self.schema.name_of(entity))))

    def codes(self, role: Role) -> Indices | None:
        ids = self.store.ids(role)
        return None if ids is None else self._own(ids.codes)

    def __getitem__(self, role: Role) -> pl.Series:
        name = str(self.schema.name_of(role))
        return self.column(name).series().alias(name)

    def decoded(self, names: Iterable[str]) -> pl.DataFrame:
        """In memory, so meant for a bounded number of rows."""
        return pl.DataFrame({n: self.column(n).series() for n in names}, height=len(self))

    @property
    def frame(self) -> pl.DataFrame:
        return self.decoded(self.store.columns)

    def _own(self, values: Array) -> Array:
        return arrays.gather(values, self.places)

    @property
    def labels(self) -> Array | None:
        return None if self.store.labels is None else self._own(self.store.labels)

    def outcome(self, outcome: Outcome) -> Array:
        """Its labels, NaN where they are masked."""
        column = self.column(outcome.key)
        assert isinstance(column, NumberColumn)
        return column.values

    @property
    def positive(self) -> NDArray[np.bool_]:
        labels = self.labels
        return np.zeros(len(self), bool) if labels is None else labels > 0

    @cached_property
    def needs_negatives(self) -> bool:
        return self.schema.events and self.store.labels is not None and bool(self.positive.all())

    @property
    def times(self) -> Array:
        return self._own(self.store.times)

    @cached_property
    def latest(self) -> int:
        """The newest time or place in the stated order. NO_TIME if any row has neither."""
        return int(self.times.max(initial=-NO_TIME))

    @property
    def is_timed(self) -> bool:
        return self.latest != NO_TIME

    def with_times(self, times: Array) -> "Rows":
        """Unlabelled rows with the same columns, at other times."""
        given = {name: self.column(name) for name in self.store.columns}
        if name := self.schema.name_of("time"):
            given[name] = NumberColumn(times)
        return Rows.of_columns(self.schema, given, len(self))

    def timed_after(self, latest: int) -> "Rows":
        """Rows without a time get one after `latest`, in the order given."""
        given, times = self.store.times, arrays.Growing()
        for at in arrays.blocks(len(given)):
            untimed = given[at] == NO_TIME
            times.add(np.where(untimed, latest + np.cumsum(untimed), given[at]))
            latest += int(untimed.sum())
        return Rows(replace(self.store, times=times.finish()), self.places)

    @property
    def files(self) -> Indices:
        return self._own(self.store.files)

    def moments(self) -> Array:
        return self._own(self.store.moments)

    def requests(self) -> Indices | None:
        """None without a group column: each row is then a request of its own."""
        return None if self.store.requests is None else self._own(self.store.requests)

    def hashes(self) -> Array:
        return self._own(self.store.hashes)

    @cached_property
    def fingerprint(self) -> str:
        """Of the rows in their order, and of where one file ends and the next begins."""
        hashes, files = self.hashes(), self.files
        return fingerprint(
            hashes[at] + files[at].astype(np.uint64) for at in arrays.blocks(len(self))
        )

    def stored(self) -> Iterator[pl.DataFrame]:
        """Labelled rows as frames. The user's columns are nested, so no name can clash."""
        width = 2 + sum(map(columns.values_in, self.store.columns.values())) // len(self.store)
        step = max(arrays.VALUES_A_FILE // width, 1)
        for start in range(0, len(self.with_other_kinds), step):
            rows = self.with_other_kinds.take(slice(start, start + step))
            times, labels = NumberColumn(rows.times).series(), np.array(rows.labels)
            yield pl.DataFrame({"label": labels, "time": times, "row": rows.frame.to_struct()})

    @classmethod
    def from_stored(cls, frames: Iterable[pl.DataFrame], schema: Schema) -> "Rows":
        return cls.of(
            TypedChunk(
                each["row"].struct.unnest(), schema, each["label"], each["time"], files, _HELD_OUT
            )
            for each in frames
            for files in [np.zeros(len(each), np.int64)]
        ).without_other_kinds

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        """Labelled rows end to end. An attribute that some lack is missing there."""
        parts = [part.with_other_kinds for part in parts]
        first, count = parts[0], sum(map(len, parts))
        names = dict.fromkeys(name for part in parts for name in part.store.columns)
        store = Store(
            first.schema,
            {name: columns.concat([part.column(name) for part in parts]) for name in names},
            arrays.concatenated([np.asarray(part.labels) for part in parts]),
            arrays.concatenated([part.times for part in parts]),
            arrays.constant(count, 0, np.int32),
            first.store.file_names[:1],
        )
        return cls(store, slice(0, count)).without_other_kinds
