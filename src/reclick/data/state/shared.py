"""The state that every feature may read."""

from dataclasses import dataclass, field
from typing import Any

from reclick.arrays.ragged import Encoded
from reclick.data.schema.roles import Entity, Schema
from reclick.data.state.encoder import Encoder
from reclick.data.state.events import EventLog
from reclick.data.state.settings import DataSettings
from reclick.data.state.tables import Tables
from reclick.data.store.columns import TypedColumn
from reclick.data.store.rows import Rows


@dataclass(frozen=True)
class SharedState:
    schema: Schema
    settings: DataSettings
    encoder: Encoder
    tables: Tables
    log: EventLog | None
    """The positive events, from which histories are cut and negatives are barred."""
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    """What features have worked out from this state. A changed copy starts without it."""

    @property
    def keys(self) -> dict[Entity, str]:
        return self.schema.keys

    @property
    def looked_up(self) -> set[str]:
        """The columns that scored rows need not have."""
        return {name for table in self.tables.values() for name in table.names}

    @property
    def outcome_weights(self) -> list[float]:
        return [self.settings.outcomes.weight.get(each.name, 1.0) for each in self.schema.outcomes]

    def encode(self, name: str, values: TypedColumn) -> Encoded:
        column = self.schema[name]
        longest = self.settings.history.length if column.history_of else None
        return self.encoder.encode(column, values, longest)

    def counted(self, rows: Rows) -> Rows:
        """The rows that the usual signals count: all actions, or else the showings alone."""
        return rows.with_other_kinds if self.schema.events else rows.without_other_kinds
