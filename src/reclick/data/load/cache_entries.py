"""One file of the cache: raw arrays, and a pickle that can build nothing but our own records.

Its arrays are read by mapping the file, so opening it takes no memory for the rows.
"""

import io
import mmap
import pickle
import sys
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from reclick import arrays
from reclick.data.load.training_data import Prepared

_ALIGNMENT = 64
_TRAILER = 16
_OWN_PACKAGES = ("reclick.data.", "reclick.arrays.")


class NoRoomError(OSError):
    """The entry would be larger than it may be."""


def write_entry(prepared: Prepared, path: Path, most_bytes: int) -> None:
    """The arrays, the pickle, and a trailer with where that starts and a checksum."""
    with path.open("w+b", buffering=0) as file:
        pickler = _Pickler(pickled := io.BytesIO(), file, most_bytes)
        pickler.dump(prepared)
        start = pickler.write(np.frombuffer(pickled.getbuffer(), np.uint8))
        arrays.write(file, np.array([start, zlib.crc32(_mapped(file))], "<i8"))


def read_entry(path: Path) -> Prepared:
    """Raises ValueError if the file is damaged."""
    with path.open("rb") as file:
        whole = _mapped(file)
    content, (start, checksum) = whole[:-_TRAILER], np.frombuffer(whole[-_TRAILER:], "<i8")
    if zlib.crc32(content) != checksum or not 0 <= start < len(content):
        raise ValueError("its checksum is wrong")
    prepared: Prepared = _Unpickler(content, start).load()
    return prepared


class _Pickler(pickle.Pickler):
    """Arrays and frames go to `file`. One that several objects share is written once."""

    def __init__(self, pickled: IO[bytes], file: IO[bytes], most_bytes: int) -> None:
        super().__init__(pickled)
        self._file, self._most_bytes = file, most_bytes
        self._written: dict[object, tuple[Any, Any]] = {}

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray | pl.Series | pl.DataFrame):
            return None
        key = str(value.__array_interface__) if isinstance(value, np.ndarray) else id(value)
        if key not in self._written:
            # The value is held on to, so that no other can get its address.
            self._written[key] = self._stored(value), value
        return self._written[key][0]

    def _stored(self, value: arrays.Array | pl.Series | pl.DataFrame) -> tuple[Any, ...]:
        if isinstance(value, np.ndarray):
            stored = value[:1] if arrays.is_constant(value) else value
            return self.write(stored), value.dtype.str, stored.shape, value.shape
        ipc = np.frombuffer(pl.DataFrame(value).write_ipc(None).getbuffer(), np.uint8)
        return self.write(ipc), type(value).__name__, ipc.shape, None

    def write(self, array: arrays.Array) -> int:
        start = self._file.tell()
        if start + array.nbytes > self._most_bytes:
            raise NoRoomError(f"it needs more than the {self._most_bytes / 1e9:.3g} GB at hand")
        for block in arrays.blocks(len(array), arrays.width_of(array)):
            arrays.write(self._file, array[block])
        arrays.write(self._file, np.zeros(_ALIGNMENT - array.nbytes % _ALIGNMENT, np.uint8))
        return start


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: memoryview, start: int) -> None:
        super().__init__(io.BytesIO(content[start:]))
        self._content, self._frames = content, dict[int, pl.Series | pl.DataFrame]()

    def persistent_load(self, saved: tuple[Any, ...]) -> Any:
        start, kind, stored_shape, shape = saved
        if shape is not None:
            stored = np.ndarray(stored_shape, kind, self._content, start)
            return stored if stored_shape == shape else np.broadcast_to(stored, shape)
        if start not in self._frames:
            frame = pl.read_ipc(bytes(self._content[start : start + stored_shape[0]]))
            self._frames[start] = frame.to_series() if kind == "Series" else frame
        return self._frames[start]

    def find_class(self, module: str, name: str) -> Any:
        """Only classes of this package, so that a file in the cache cannot run code."""
        kind = getattr(sys.modules.get(module), name, None)
        is_ours = isinstance(kind, type) and kind.__module__.startswith(_OWN_PACKAGES)
        if not (is_ours or kind is slice):
            raise ValueError(f"it names {module}.{name}")
        return kind


def _mapped(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
