"""All the typed rows of a source, column by column. Large ones lie in memory-mapped files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_pair, group_of_each, in_order
from reclick.data.parse.typed import TypedChunk
from reclick.data.schema.event_kinds import FIRST_OTHER, MERGED
from reclick.data.schema.names import in_name_order
from reclick.data.schema.roles import Role, Schema
from reclick.data.store.builders import ColumnBuilder, NumberColumnBuilder, builder_for
from reclick.data.store.columns import (
    NO_TIME,
    IdColumn,
    NumberColumn,
    TypedColumn,
    ids_of,
    time_parts,
)
from reclick.data.store.fingerprint import value_hashes
from reclick.errors import InputError

MOST_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Store:
    schema: Schema
    columns: dict[str, TypedColumn]
    labels: Array | None
    times: Array
    """Microseconds, or a stated order; NO_TIME where there is neither."""
    files: Indices
    file_names: tuple[str, ...]
    stated_owners: Indices | None = None

    @classmethod
    def of(cls, pieces: Iterable[TypedChunk]) -> "Store":
        """There is at least one piece, and all have the same columns."""
        coders: dict[str, ColumnBuilder] = {}
        labels, files, order = arrays.Growing(), arrays.Growing(), NumberColumnBuilder(is_time=True)
        for rows in pieces:
            if files.rows + len(rows) > MOST_ROWS:
                raise InputError(
                    f"There are more than {MOST_ROWS:,} rows. Train on the first files, and add "
                    "the others with `reclick update`."
                )
            coders = coders or {name: builder_for(rows.schema[name]) for name in rows.frame.columns}
            for name, coder in coders.items():
                coder.add(rows.frame[name])
            if rows.get("time") is None:
                order.add(rows.times)
            if rows.labels is not None:
                labels.add(rows.labels.to_numpy())
            files.add(rows.files.astype(np.int32))
        columns = {name: coder.finish() for name, coder in coders.items()}
        time = rows.get("time")
        times = order.finish() if time is None else columns[time.name]
        assert isinstance(times, NumberColumn)
        return cls(
            rows.schema,
            columns,
            None if rows.labels is None else arrays.shrunk(labels.finish()),
            times.values,
            arrays.shrunk(files.finish()),
            rows.file_names,
        )

    def __len__(self) -> int:
        return len(self.times)

    def ids(self, role: Role) -> IdColumn | None:
        name = self.schema.name_of(role)
        return ids_of(self.columns[name]) if name in self.columns else None

    @cached_property
    def hashes(self) -> Array:
        """One for each labelled row, from its content alone."""
        assert self.labels is not None
        # Stored ledgers hold hashes that cover the hour and the weekday too.
        derived = {
            column.name: time_parts(self.times, column.derived)
            for column in self.schema.columns
            if column.derived
        }
        labels, hashes = self.labels, _row_hashes(self.columns | derived, len(self))
        for block in arrays.blocks(len(self)):
            hashes[block] += value_hashes(pl.Series(labels[block]))
        return hashes

    def hashes_of(self, names: Iterable[str]) -> Array:
        return _row_hashes({name: self.columns[name] for name in names}, len(self))

    @cached_property
    def requests(self) -> Indices | None:
        """A code for each request or basket. A row outside any is a request of its own."""
        groups, users = self.ids("group"), self.ids("user")
        if groups is None:
            return None

        def within_group(at: slice) -> Array:
            own = np.arange(at.start, at.stop, dtype=np.int32)
            return np.where(groups.codes[at] < 0, own, 0 if users is None else users.codes[at])

        keys = arrays.computed(len(self), within_group)
        return group_of_each(by_pair(groups.codes, len(groups.keys), keys))

    @cached_property
    def owners(self) -> Indices:
        """For kinds of event: the row that each goes with, into a part or a period, or -1.

        A row that is trained on owns itself, and the rows of other kinds that come just before it.
        """
        if self.stated_owners is not None:
            return self.stated_owners
        labels, size = np.asarray(self.labels), len(self)
        owners = arrays.computed(
            size, lambda at: np.where(labels[at] == MERGED, -1, np.r_[at]).astype(np.int32)
        )
        is_other = arrays.computed(size, lambda at: labels[at] >= FIRST_OTHER)
        own = arrays.where(arrays.computed(size, lambda at: (owners[at] >= 0) & ~is_other[at]))
        if len(own):
            own = arrays.gather(own, in_order(arrays.gather(self.moments, own)))
            moments = arrays.gather(self.moments, own)
            for at in arrays.blocks(size):
                later = moments.searchsorted(self.times[at][is_other[at]])
                owners[at][is_other[at]] = own.take(later, mode="clip")
        return owners

    @cached_property
    def moments(self) -> Array:
        """When each row's request began, so that a basket is never cut in two."""
        requests = self.requests
        if requests is None or arrays.is_constant(self.times):
            return self.times
        began = np.full(int(requests.max(initial=0)) + 1, NO_TIME)
        for block in arrays.blocks(len(self)):
            np.minimum.at(began, requests[block], self.times[block])
        return arrays.gather(began, requests)


def _row_hashes(columns: Mapping[str, TypedColumn], count: int) -> Array:
    hashes = arrays.zeros(count, np.uint64)
    for name in in_name_order(columns):
        own = columns[name].hashes()
        for block in arrays.blocks(count):
            hashes[block] = arrays.mix(hashes[block] + own[block])
    return hashes
