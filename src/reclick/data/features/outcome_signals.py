"""Signals for each further outcome, such as how often a user likes what is shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from reclick.data.features.kind_signals import KindSignals
from reclick.data.features.signals import Signals
from reclick.data.signals.plan import Plan
from reclick.data.state.shared import SharedState
from reclick.data.store.rows import Rows
from reclick.data.store.split import TRAIN


@dataclass(frozen=True)
class OutcomeSignals(KindSignals):
    @classmethod
    def fit(cls, state: SharedState, parts: Mapping[int, Rows]) -> Self | None:
        schema = state.schema
        if not (schema.outcomes and state.settings.has_signals and len(state.keys) == 2):
            return None
        # Actions that label showings have signals of their own kind already.
        if schema.kinds and schema.kinds.shown:
            return None
        plan = Plan.of(state, state.counted(parts[TRAIN]))
        if schema.events and not plan.is_timed:
            return None
        plan = plan.of_one_kind() if schema.events else plan.without_neighbours()
        found = {
            each.name: Signals.of(state, parts, plan, outcome=each)
            for each in schema.outcomes[not schema.events :]
        }
        found = {name: each for name, each in found.items() if each.width}
        return cls(found) if found else None

    def description(self) -> dict[str, Any]:
        return {"outcomes": list(self.kinds)}
