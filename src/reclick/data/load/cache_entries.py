"""One file of the cache: prepared data as raw arrays, Arrow frames and JSON. None can hold code.

Its arrays are read by mapping the file, so opening it takes no memory for the rows.
"""

import hashlib
import io
import json
import mmap
from dataclasses import is_dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays.ragged import Slices
from reclick.config import Config
from reclick.data.batches.negatives import Pool, Sampler
from reclick.data.batches.samples import Samples
from reclick.data.features.encoder import Encoder, Transforms
from reclick.data.features.events import EventLog
from reclick.data.features.vocabulary import Vocabulary
from reclick.data.load.training_data import Prepared
from reclick.data.pipeline.pipeline import DataSettings, Pipeline
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema
from reclick.data.store.backing import Store
from reclick.data.store.columns import IdColumn, ListColumn, NumberColumn
from reclick.data.store.rows import Rows

_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Prepared, Notices, Pipeline, Schema, DataSettings, Encoder, Transforms, Vocabulary),
        *(
            EventLog,
            Rows,
            Store,
            IdColumn,
            ListColumn,
            NumberColumn,
            Samples,
            Slices,
            Sampler,
            Pool,
        ),
    )
}
_ALIGNMENT = 64
_CHECKSUM_BYTES = 32
_WORDS_A_SUM = 4096


class NoRoomError(OSError):
    """The entry would be larger than it may be."""


def write_entry(prepared: Prepared, path: Path, most_bytes: int) -> None:
    """The sections, an index of the objects that they make up, where that starts, a checksum."""
    with path.open("w+b", buffering=0) as file:
        writer = _Writer(file, most_bytes)
        writer.node(prepared)
        start, size = writer.section(np.frombuffer(json.dumps(writer.nodes).encode(), np.uint8))
        writer.section(np.array([start, size] * (_ALIGNMENT // 16), "<i8"))
        checksum = _checksum(_content(file))
        arrays.write(file, np.frombuffer(checksum, np.uint8))


def read_entry(path: Path) -> Prepared:
    """Raises ValueError if the file is damaged."""
    with path.open("rb") as file:
        whole = _content(file)
    content = whole[:-_CHECKSUM_BYTES]
    if not len(content) or _checksum(content) != whole[-_CHECKSUM_BYTES:].tobytes():
        raise ValueError("its checksum is wrong")
    start, size = content[-16:].view("<i8")
    built: list[Any] = []
    for kind, *facts in json.loads(content[start : start + size].tobytes()):
        built.append(_build(kind, facts, built, content))
    prepared: Prepared = built[-1]
    return prepared


class _Writer:
    """Lists objects so that each comes after its parts. One that is shared is written once."""

    def __init__(self, file: IO[bytes], most_bytes: int) -> None:
        self.nodes: list[list[Any]] = []
        self._file, self._most_bytes = file, most_bytes
        self._known: dict[object, tuple[int, Any]] = {}

    def node(self, value: Any) -> int:
        key = json.dumps(value.__array_interface__) if isinstance(value, np.ndarray) else id(value)
        if key not in self._known:
            self.nodes.append(self._describe(value))
            # The value is held on to, so that no other can get its address.
            self._known[key] = len(self.nodes) - 1, value
        return self._known[key][0]

    def _describe(self, value: Any) -> list[Any]:
        if isinstance(value, np.ndarray):
            stored = value[:1] if arrays.is_constant(value) else value
            return ["array", value.dtype.str, value.shape, *self.section(stored)]
        if isinstance(value, pl.Series):
            return ["series", self.node(value.to_frame())]
        if isinstance(value, pl.DataFrame):
            value.write_ipc(buffer := io.BytesIO())
            return ["frame", *self.section(np.frombuffer(buffer.getbuffer(), np.uint8))]
        if isinstance(value, Config):
            return ["config", type(value).__name__, value.model_dump_json()]
        if is_dataclass(value):
            # With what it has worked out so far, which is what makes a second run quick.
            return ["object", type(value).__name__, self.node(vars(value))]
        if isinstance(value, dict):
            return ["dict", *([self.node(key), self.node(each)] for key, each in value.items())]
        if isinstance(value, list | tuple):
            return [type(value).__name__, *map(self.node, value)]
        if isinstance(value, slice):
            return ["slice", int(value.start), int(value.stop)]
        return ["plain", value]

    def section(self, array: arrays.Array) -> tuple[int, int]:
        start = self._file.tell()
        if start + array.nbytes > self._most_bytes:
            raise NoRoomError(f"it needs more than the {self._most_bytes / 1e9:.3g} GB at hand")
        for block in arrays.blocks(len(array), arrays.width_of(array)):
            arrays.write(self._file, array[block])
        arrays.write(self._file, np.zeros(-array.nbytes % _ALIGNMENT, np.uint8))
        return start, array.nbytes


def _build(kind: str, facts: list[Any], built: list[Any], content: arrays.Array) -> Any:
    match kind:
        case "array":
            dtype, shape, start, size = facts
            values = content[start : start + size].view(dtype)
            if values.size == np.prod(shape):
                return values.reshape(shape)
            return arrays.constant(tuple(shape), values.reshape(shape[1:]), dtype)
        case "series":
            return built[facts[0]].to_series()
        case "frame":
            return pl.read_ipc(content[facts[0] : facts[0] + facts[1]].tobytes())
        case "config":
            return _CLASSES[facts[0]].model_validate_json(facts[1])
        case "object":
            made = object.__new__(_CLASSES[facts[0]])
            vars(made).update(built[facts[1]])
            return made
        case "dict":
            return {built[key]: built[each] for key, each in facts}
        case "list":
            return [built[each] for each in facts]
        case "tuple":
            return tuple(built[each] for each in facts)
        case "slice":
            return slice(*facts)
    return facts[0]


def _content(file: IO[bytes]) -> arrays.Array:
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def _checksum(content: arrays.Array) -> bytes:
    """A hash of sums, which runs at the speed of memory. It is against accidents alone."""
    words = content.view("<u8")
    whole = len(words) - len(words) % _WORDS_A_SUM
    sums = words[:whole].reshape(-1, _WORDS_A_SUM).sum(axis=1)
    return hashlib.sha256(sums.tobytes() + words[whole:].tobytes()).digest()
