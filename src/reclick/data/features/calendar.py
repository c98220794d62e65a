"""The hour and the weekday of a row's time."""

from reclick.data.features.base import Feature, Query
from reclick.data.state.shared import SharedState
from reclick.data.store.columns import TypedColumn, time_parts


class Calendar(Feature):
    def values(self, state: SharedState, query: Query) -> dict[str, TypedColumn]:
        return {
            column.name: time_parts(query.rows.times, column.derived)
            for column in state.schema.features
            if column.derived
        }
