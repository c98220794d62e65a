"""A model's inputs in the parts that a person would name: columns, histories and signals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from reclick.arrays import Array, Indices
from reclick.arrays.ragged import Encoded, Slices
from reclick.data.batches.samples import Samples
from reclick.data.pipeline.pipeline import Pipeline, own_name
from reclick.data.state.encoder import UNKNOWN

Part = Mapping[str, Indices | slice]
"""The inputs that it has, by their names in `Samples`, each with its places if it is dense."""


def parts_of(pipeline: Pipeline) -> dict[str, Part]:
    """Lists of the same events are one part. The position is none, since scoring holds it fixed."""
    schema = pipeline.schema
    parts: dict[str, Part] = {}
    for column in (each for each in schema.features if each.role != "position"):
        together = next((each for each in schema.sequences if column.name in each), (column.name,))
        if column.name == together[0]:
            parts[column.name] = dict.fromkeys(together, slice(None))
    for name, feature in pipeline.features.items():
        families = feature.families(schema) or {name: slice(None)} if feature.width else {}
        parts |= {family: {own_name(name): places} for family, places in families.items()}
    return parts


@dataclass(frozen=True)
class Spelled:
    """Every input of some samples, worked out, so that a part can be exchanged for another."""

    inputs: dict[str, Encoded]
    size: int

    @classmethod
    def of(cls, samples: Samples, places: Indices) -> "Spelled":
        rows, items = samples.pairs(places)
        inputs = {name: _taken(each, rows) for name, each in samples.by_row.items()}
        inputs |= {name: _taken(each, items) for name, each in samples.by_item.items()}
        inputs |= {name: make(rows, items) for name, make in samples.by_pair.items()}
        return cls(inputs, len(places))

    def take(self, places: Indices) -> "Spelled":
        inputs = {name: _taken(each, places) for name, each in self.inputs.items()}
        return Spelled(inputs, len(places))

    def exchanged(self, part: Part, donors: Indices) -> "Spelled":
        """Each sample gets that part from its donor."""
        inputs = dict(self.inputs)
        for name, places in part.items():
            own = inputs[name]
            if isinstance(own, Slices) or own.ndim == 1:
                inputs[name] = _taken(own, donors)
            else:
                inputs[name] = changed = own.copy()
                changed[:, places] = own[:, places][donors]
        return Spelled(inputs, self.size)

    def blank(self, part: Part, is_hidden: Array) -> None:
        """In place. Lists become empty, IDs unknown, and numbers 0, which is their mean."""
        for name, places in part.items():
            own = self.inputs[name]
            if isinstance(own, Slices):
                own.stops[is_hidden] = own.starts[is_hidden]
            elif own.ndim == 1:
                own[is_hidden] = UNKNOWN
            else:
                own[:, places] *= ~is_hidden[:, None]

    @property
    def samples(self) -> Samples:
        labels = np.zeros((self.size, 1), np.float32)
        return Samples(self.inputs, np.arange(self.size), labels, labels[:, 0] + 1)


def _taken(values: Encoded, places: Indices) -> Encoded:
    if not isinstance(values, Slices):
        return np.asarray(values[places])
    now = None if values.now is None else values.now[places]
    return replace(values, starts=values.starts[places], stops=values.stops[places], now=now)
