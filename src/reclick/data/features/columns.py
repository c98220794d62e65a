"""The columns that a row brings, and the attributes that the tables have for its user and item."""

from reclick.data.features.base import Feature, Query
from reclick.data.state.shared import SharedState
from reclick.data.state.tables import look_up
from reclick.data.store.columns import TypedColumn


class Columns(Feature):
    def values(self, state: SharedState, query: Query) -> dict[str, TypedColumn]:
        names = (column.name for column in state.schema.given)
        return {name: look_up(query.holding(name), state.tables, name) for name in names}
