"""The user's newest positives before a row, as slices of the event log."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.ragged import Slices
from reclick.data.features.base import Feature, Inputs, Query
from reclick.data.features.wording import of_history
from reclick.data.schema.roles import Schema
from reclick.data.state.encoder import table_of
from reclick.data.state.shared import SharedState
from reclick.data.state.tables import described
from reclick.data.store.columns import NO_TIME
from reclick.data.store.split import TEST


class Histories(Feature):
    def event_attributes(self, schema: Schema) -> Iterable[str]:
        return map(table_of, schema.built)

    def inputs(self, state: SharedState, query: Query) -> Inputs:
        if state.log is None or not state.schema.built:
            return Inputs()
        state, starts, stops = built_history(state, query)
        rows, log = query.rows, state.log
        assert log is not None
        now = moments = rows.moments()
        if not rows.is_timed:
            now = arrays.computed(
                len(rows), lambda at: np.where(moments[at] == NO_TIME, log.latest, moments[at])
            )
        times = log.times if state.schema.name_of("time") else None
        return Inputs(
            {
                column.name: Slices(_encoded(state, table_of(column)), starts, stops, times, now)
                for column in state.schema.built
            }
        )

    def words(
        self, state: SharedState, query: Query, rows: Indices, items: Indices
    ) -> dict[str, list[str]]:
        if state.log is None or not state.schema.built:
            return {}
        _, starts, stops = built_history(state, query)
        lengths = (stops[rows] - starts[rows]).tolist()
        return {c.name: [of_history(c.name, n) for n in lengths] for c in state.schema.built}


def built_history(state: SharedState, query: Query) -> tuple[SharedState, Indices, Indices]:
    """The state whose log the rows may see, and where each row's history starts and stops there."""
    rows, log = query.rows, state.log
    assert log is not None
    if query.part != TEST and (seen := log.seen_by(query.part, rows.latest)) is not log:
        state, log = replace(state, log=seen), seen
    return state, *log.before(rows.ids("user"), query.until, state.settings.history)


def _encoded(state: SharedState, name: str) -> Array:
    """For each event of the log, its item's value in the column `name`."""
    if (key := f"history of {name}") not in state.memo:
        assert state.log is not None
        ids = state.log.items
        encoded = np.asarray(
            state.encode(name, described(ids.keys, state.schema, state.tables, name))
        )
        state.memo[key] = arrays.gather(encoded, ids.codes)
    found: Array = state.memo[key]
    return found
