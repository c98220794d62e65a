"""Typed columns: Parquet, Arrow IPC, and Polars, pandas and Arrow frames."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

import polars as pl

from reclick.data.io.files import File, opened, seekable
from reclick.data.io.readers.base import Reader, ReadState, rows_that_fit
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError, first_line

_FIRST_ROWS = 1000
_RECORD_BATCH = 3


class ColumnarReader(Reader):
    def __init__(self, file: File, state: ReadState, kind: str) -> None:
        super().__init__(file.name, state)
        self.file, self.kind = file, kind
        # A decompressed copy lasts as long as it is referred to.
        self.plain = seekable(file, state.settings)
        scan = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
        self.frame = scan(os.fspath(self.plain), glob=False, hive_partitioning=False)

    @cached_property
    def columns(self) -> list[str]:
        with _naming(self.file):
            return self.frame.collect_schema().names()

    def chunks(self) -> Iterator[Chunk]:
        start, size = 0, _FIRST_ROWS
        while True:
            with _naming(self.file):
                frame = self.frame.slice(start, size).collect()
            yield Chunk.of(frame, self.name, start + 1)
            if frame.height < size:
                return
            start, size = start + size, min(rows_that_fit(frame), 1000 * _FIRST_ROWS)


class ArrowStreamReader(Reader):
    """Arrow's stream format. Polars reads a stream whole, so it gets a few batches at a time."""

    kind = "arrow"

    def __init__(self, file: File, state: ReadState) -> None:
        super().__init__(file.name, state)
        self.file = file

    @cached_property
    def columns(self) -> list[str]:
        return next(self.chunks()).frame.columns

    def chunks(self) -> Iterator[Chunk]:
        start = 1
        with opened(self.file, self.state.settings) as stream, _naming(self.file):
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
    (chunk,) = struct.unpack_from("<I", message)
    layout = chunk - struct.unpack_from("<i", message, chunk)[0]
    slot = 4 + 2 * number
    if slot >= struct.unpack_from("<H", message, layout)[0]:
        return 0
    (offset,) = struct.unpack_from("<H", message, layout + slot)
    return int(struct.unpack_from(form, message, chunk + offset)[0]) if offset else 0


def _exactly(stream: IO[bytes], size: int) -> bytes:
    """In steps, since a damaged file may claim any size."""
    found = bytearray()
    while len(found) < size:
        if not (piece := stream.read(min(size - len(found), 1 << 24))):
            raise EOFError("it ends inside a batch")
        found += piece
    return bytes(found)


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        EOFError,
        struct.error,
    ) as error:
        raise file.unreadable(error) from error


class FrameReader(Reader):
    kind = "frame"

    def __init__(self, frame: Any, state: ReadState) -> None:
        super().__init__("the frame", state)
        self.frame = as_polars(frame)

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk.of(self.frame, self.name)


def as_polars(frame: Any) -> pl.DataFrame:
    try:
        return _to_polars(frame)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"The {type(frame).__name__} cannot be read as a table ({first_line(error)}). "
            "Pass a frame with named columns."
        ) from error


def _to_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if type(frame).__module__.partition(".")[0] == "pandas" and hasattr(frame, "columns"):
        return _from_pandas(frame)
    if hasattr(frame, "__arrow_c_stream__"):
        return pl.DataFrame(frame)
    raise InputError(
        f"A {type(frame).__name__} is not data that reclick reads. "
        "Pass a path, a glob, or a Polars, pandas or Arrow frame."
    )


def _from_pandas(frame: Any) -> pl.DataFrame:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The frame has several columns called {name!r}. Rename all but one.")
    columns = []
    for name, values in frame.items():
        try:
            # Polars cannot turn intervals, as `pd.cut` makes them, or periods into text.
            as_text = values.dtype.name.startswith(("category", "interval", "period"))
            column = pl.from_pandas(values.astype("string") if as_text else values)
        except ImportError as error:
            raise InputError("Reading a pandas frame needs PyArrow: pip install pyarrow") from error
        except (TypeError, ValueError, OverflowError):
            # An object column of mixed types, such as 7 and "7".
            column = pl.from_pandas(values.astype("string"))
        columns.append(pl.Series(str(name), column))
    return pl.DataFrame(columns)
