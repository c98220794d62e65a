"""Parquet and Arrow IPC, a slice at a time."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO

import polars as pl

from reclick.data.io.readers.content import Content, Reading, rows_that_fit
from reclick.data.io.readers.streams import Stored, opened, seekable
from reclick.data.parse.chunk import Chunk

_FIRST_ROWS = 1000
_RECORD_BATCH = 3


class Columnar(Content):
    def __init__(self, stored: Stored, reading: Reading, kind: str) -> None:
        super().__init__(stored.name, reading)
        self.stored, self.kind = stored, kind
        # A decompressed copy lasts as long as it is referred to.
        self.file = seekable(stored, reading.settings)
        scan = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
        self.frame = scan(os.fspath(self.file), glob=False, hive_partitioning=False)

    @cached_property
    def columns(self) -> list[str]:
        with _naming(self.stored):
            return self.frame.collect_schema().names()

    def tables(self) -> Iterator[Chunk]:
        start, size = 0, _FIRST_ROWS
        while True:
            with _naming(self.stored):
                frame = self.frame.slice(start, size).collect()
            yield Chunk.of(frame, self.name, start + 1)
            if frame.height < size:
                return
            start, size = start + size, min(rows_that_fit(frame), 1000 * _FIRST_ROWS)


class ArrowMessages(Content):
    """Arrow's stream format. Polars reads a stream whole, so it gets a few batches at a time."""

    kind = "arrow"

    def __init__(self, stored: Stored, reading: Reading) -> None:
        super().__init__(stored.name, reading)
        self.stored = stored

    @cached_property
    def columns(self) -> list[str]:
        return next(self.tables()).frame.columns

    def tables(self) -> Iterator[Chunk]:
        start = 1
        with opened(self.stored, self.reading.settings) as stream, _naming(self.stored):
            for piece in _pieces(stream):
                frame = pl.read_ipc_stream(piece + b"\xff\xff\xff\xff\0\0\0\0")
                yield Chunk.of(frame, self.name, start)
                start += frame.height


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """Runs of batches, each behind the schema and the dictionaries that came before it."""
    before, batches = bytearray(), bytearray()
    while (prefix := stream.read(8)) and (size := struct.unpack("<4xi", prefix)[0]):
        metadata = _exactly(stream, size)
        kind, body = _field(metadata, 1, "<B"), _field(metadata, 3, "<q")
        if batches and (kind != _RECORD_BATCH or len(batches) > 1 << 22):
            yield bytes(before + batches)
            batches.clear()
        target = batches if kind == _RECORD_BATCH else before
        target += prefix + metadata + _exactly(stream, body)
    yield bytes(before + batches)


def _field(message: bytes, number: int, form: str) -> int:
    """A number in the root table of a FlatBuffer."""
    (table,) = struct.unpack_from("<I", message)
    layout = table - struct.unpack_from("<i", message, table)[0]
    slot = 4 + 2 * number
    if slot >= struct.unpack_from("<H", message, layout)[0]:
        return 0
    (offset,) = struct.unpack_from("<H", message, layout + slot)
    return int(struct.unpack_from(form, message, table + offset)[0]) if offset else 0


def _exactly(stream: IO[bytes], size: int) -> bytes:
    """In steps, since a damaged file may claim any size."""
    found = bytearray()
    while len(found) < size:
        if not (piece := stream.read(min(size - len(found), 1 << 24))):
            raise EOFError("it ends inside a batch")
        found += piece
    return bytes(found)


@contextmanager
def _naming(stored: Stored) -> Iterator[None]:
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        EOFError,
        struct.error,
    ) as error:
        raise stored.unreadable(error) from error
