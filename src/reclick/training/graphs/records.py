"""A step's inputs as one record of fixed size, since a graph reads the same addresses each time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.arrays.ragged import Ids
from reclick.data import Batch
from reclick.jit import kernel

Array = NDArray[Any]
Key = tuple[str, str]
"""A part of a batch, and the column that it belongs to, if any."""

_ALIGNMENT = 64
_SPARE_TOKENS = 1 / 32
"""A run with more tokens than there is room for needs new graphs."""
PADDING = -1


class Piece(NamedTuple):
    """An array of a run. Step s has its rows from `starts[s]` to `stops[s]`."""

    values: Array
    starts: Array
    stops: Array
    less: Array | None = None
    """For indices, what each step takes off them so that they count from its own start."""


def pieces_of(batch: Batch, bounds: Array) -> dict[Key, Piece]:
    rows = bounds[:-1], bounds[1:]
    whole = {"dense": batch.dense, "labels": batch.labels, "weights": batch.weights}
    whole |= {} if batch.corrections is None else {"corrections": batch.corrections}
    pieces = {(part, ""): Piece(values, *rows) for part, values in whole.items()}
    for name, (values, offsets, owners) in batch.ids.items():
        tokens = bounds
        if offsets is not None:
            lists = bounds if owners is None else np.append(owners[bounds[:-1]], len(offsets) - 1)
            tokens = offsets[lists]
            offsets = offsets.astype(np.int64, copy=False)
            pieces["offsets", name] = Piece(offsets, lists[:-1], lists[1:] + 1, tokens[:-1])
            if owners is not None:
                pieces["owners", name] = Piece(owners.astype(np.int64), *rows, lists[:-1])
        pieces["values", name] = Piece(values.astype(np.int32, copy=False), tokens[:-1], tokens[1:])
    return pieces


class Room(NamedTuple):
    kind: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.kind.itemsize * prod(self.shape)

    @property
    def aligned_size(self) -> int:
        return self.size + -self.size % _ALIGNMENT


@dataclass(frozen=True)
class Layout:
    rooms: Mapping[Key, Room]

    def holding(self, pieces: Mapping[Key, Piece]) -> "Layout":
        """This very layout if the pieces fit, and else a larger one."""
        grown = {}
        for key, (values, starts, stops, _) in pieces.items():
            most = int((stops - starts).max())
            if key not in self.rooms or self.rooms[key].shape[0] < most:
                grown[key] = Room(
                    values.dtype, (most + int(most * _SPARE_TOKENS), *values.shape[1:])
                )
        return Layout({**self.rooms, **grown}) if grown else self

    @cached_property
    def places(self) -> dict[Key, slice]:
        places, start = {}, 0
        for key, room in self.rooms.items():
            places[key] = slice(start, start + room.size)
            start += room.aligned_size
        return places

    @property
    def size(self) -> int:
        return sum(room.aligned_size for room in self.rooms.values())

    def pack(self, pieces: Mapping[Key, Piece], records: NDArray[np.uint8]) -> None:
        """`records` has a row of `size` bytes for each step."""
        for key, (values, starts, stops, less) in pieces.items():
            place, width = self.places[key], prod(values.shape[1:])
            kind = np.dtype(f"i{values.itemsize}")
            flat = np.require(values, requirements=["C", "W"]).view(kind).reshape(-1)
            less = np.zeros_like(starts) if less is None else less
            first, end = place.start // kind.itemsize, place.stop // kind.itemsize
            _spread(flat, starts * width, stops * width, less, records.view(kind), first, end)


@kernel
def _spread(
    values: Array, starts: Array, stops: Array, less: Array, records: Array, first: int, end: int
) -> None:
    for step in range(len(starts)):
        given, record = values[starts[step] : stops[step]], records[step, first:end]
        for at in range(len(given)):
            record[at] = given[at] - less[step]
        record[len(given) :] = PADDING


class Record:
    """The record on the device that graphs read, and stand-ins for its arrays on the host."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self.layout, self._host = layout, np.zeros(layout.size, np.uint8)
        self.bytes = torch.from_numpy(self._host).to(device, non_blocking=True)

    def tensor(self, key: Key) -> Tensor:
        kind, shape = self.layout.rooms[key]
        own = torch.from_numpy(np.empty(0, kind)).dtype
        return self.bytes[self.layout.places[key]].view(own).view(shape)

    def batch(self, rows: int) -> tuple[Batch, dict[int, Tensor]]:
        """A batch that has only shapes to tell; and for each of its arrays, the true tensor."""
        found = dict(self._views(rows))
        arrays = {key: array for key, (array, _) in found.items()}
        ids = {
            name: Ids(values, arrays.get(("offsets", name)), arrays.get(("owners", name)))
            for (part, name), values in arrays.items()
            if part == "values"
        }
        dense, labels, weights = (arrays[part, ""] for part in ("dense", "labels", "weights"))
        batch = Batch(
            rows, ids, dense, labels, weights, corrections=arrays.get(("corrections", ""))
        )
        return batch, {id(array): tensor for array, tensor in found.values()}

    def _views(self, rows: int) -> Iterator[tuple[Key, tuple[Array, Tensor]]]:
        rooms = self.layout.rooms
        for (part, name), (kind, shape) in rooms.items():
            is_tokens = part == "values" and ("offsets", name) in rooms
            used = slice(None if is_tokens else rows + (part == "offsets"))
            array = self._host[self.layout.places[part, name]].view(kind).reshape(shape)
            yield (part, name), (array[used], self.tensor((part, name))[used])
