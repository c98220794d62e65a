"""The slot that an item was shown in. Training learns its bias, and scoring holds it fixed."""

import numpy as np

from reclick import arrays
from reclick.data.features.base import Feature, Inputs, Query
from reclick.data.state.shared import SharedState
from reclick.data.store.columns import TypedColumn
from reclick.data.store.split import TRAIN


class Position(Feature):
    def values(self, state: SharedState, query: Query) -> dict[str, TypedColumn]:
        name = state.schema.name_of("position")
        return {name: query.rows.column(name)} if name else {}

    def inputs(self, state: SharedState, query: Query) -> Inputs:
        name = state.schema.name_of("position")
        if name is None or query.part == TRAIN:
            return super().inputs(state, query)
        top = state.encoder.transforms.scoring_position
        return Inputs({name: arrays.constant(len(query.rows), top, np.int32)})
