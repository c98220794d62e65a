"""`Inputs` for a trace, which cannot record what the host works out from the values in a batch.

Steps and groups are padded to the longest list, a size that the trace knows as that of `places`.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, NoReturn

import torch
from torch import Tensor

from reclick.embeddings import Field
from reclick.networks import Inputs
from reclick.networks.attention import owners
from reclick.networks.recurrence import State
from reclick.serving.export import loops


class Slot(NamedTuple):
    """One input of a traced network."""

    kind: Literal["lookup", "dense", "labels", "ids", "lengths", "ages", "places"]
    name: str = ""
    """That of the lookup, or of the column."""


class TracedInputs(Inputs):
    """The same answers as `Inputs` gives, from the graph's inputs in place of a batch."""

    def __init__(self, slots: Mapping[Slot, Tensor]) -> None:
        embeddings = {slot.name: each for slot, each in slots.items() if slot.kind == "lookup"}
        self._slots = slots
        vars(self).update(embeddings=embeddings, device=torch.device("cpu"))

    @property
    def batch(self) -> NoReturn:
        raise TypeError("it reads inputs.batch, which is NumPy")

    @property
    def dense(self) -> Tensor:
        return self._slots[Slot("dense")]

    @property
    def labels(self) -> Tensor:
        return self._slots[Slot("labels")]

    def ages(self, field: Field) -> Tensor:
        return self._slots[Slot("ages", field.name)]

    def ids(self, field: Field) -> Tensor:
        return self._slots[Slot("ids", field.name)]

    def lengths(self, field: Field) -> Tensor:
        return self._slots[Slot("lengths", field.name)]

    def offsets(self, field: Field) -> Tensor:
        return torch.nn.functional.pad(self.lengths(field).cumsum(0), (1, 0))

    def distinct(self, field: Field) -> tuple[Inputs, None]:
        return self, None

    def steps(self, field: Field) -> Any:
        places = self._slots[Slot("places", field.name)]
        return PaddedSteps(self.lengths(field), self.ids(field).shape[0], places)

    def groups(self, field: Field) -> Any:
        places = self._slots[Slot("places", field.name)]
        return PaddedGroups(self.ids(field), self.lengths(field), places)


class PaddedSteps:
    def __init__(self, lengths: Tensor, tokens: int, places: Tensor) -> None:
        self._lengths, self._longest = lengths, places.shape[0]
        self._starts = lengths.cumsum(0) - lengths
        self.owner = owners(lengths, tokens)

    def scan(
        self, step: Callable[..., State], state: State, *inputs: Tensor
    ) -> tuple[State, Tensor]:
        """Every row takes every step, and one that has run out of tokens keeps its state."""
        at, held = loops.begin(self._lengths.max(), state)
        is_going = at < self._lengths
        token = (self._starts + at) * is_going
        stepped = step(held, *(each.index_select(0, token) for each in inputs))
        state = tuple(
            torch.where(is_going.view(-1, *[1] * (old.ndim - 1)), new, old)
            for new, old in zip(stepped, held, strict=True)
        )
        last, firsts = loops.end(at, state, self._longest)
        place = torch.arange(self.owner.shape[0]) - self._starts.index_select(0, self.owner)
        slots = place * self._lengths.shape[0] + self.owner
        return last, firsts.flatten(0, 1).index_select(0, slots)


class PaddedGroups:
    """Every place is a group, and only the last of each run of equal IDs is present."""

    def __init__(self, ids: Tensor, lengths: Tensor, places: Tensor) -> None:
        filled = places < lengths[:, None]
        tokens = ((lengths.cumsum(0) - lengths)[:, None] + places) * filled
        # In order of ID, as the groups are otherwise, so that ties fall the same way.
        padded = torch.where(filled, ids[tokens].long(), 1 << 32)
        ordered, order = padded.sort(dim=1, stable=True)
        same = (ordered[:, :, None] == ordered[:, None]).long()
        is_last = (same * (places[:, None] < places)).sum(dim=2) == 0
        self.newest = tokens.gather(1, order).flatten()
        self.counts = same.sum(dim=2).flatten()
        self.present = filled & is_last

    def spread(self, values: Tensor) -> Tensor:
        return values.view(*self.present.shape, values.shape[1]) * self.present[:, :, None]
