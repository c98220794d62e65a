"""Typed columns: Parquet, Arrow IPC, and Polars, pandas and Arrow frames."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import polars as pl

from reclick.data.io.files import File, opened, seekable
from reclick.data.io.readers.base import Reader, ReadState, rows_that_fit
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError, first_line

_FIRST_ROWS = 1000
_STREAM_BYTES = 1 << 22


class ColumnarReader(Reader):
    def __init__(self, file: File, state: ReadState, kind: str) -> None:
        super().__init__(file.name, state)
        self.file, self.kind = file, kind
        # A decompressed copy is deleted once nothing refers to it, so keep the reference.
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
    """Arrow's stream format, which Polars would read whole."""

    kind = "arrow"

    def __init__(self, file: File, state: ReadState) -> None:
        super().__init__(file.name, state)
        self.file = file

    @cached_property
    def columns(self) -> list[str]:
        return next(self.chunks()).frame.columns

    def chunks(self) -> Iterator[Chunk]:
        import pyarrow as pa  # Only these files need it, and it is slow to import.

        with (
            opened(self.file, self.state.settings) as stream,
            _naming(self.file, pa.ArrowException, MemoryError),
        ):
            source, start = pa.ipc.open_stream(stream), 1
            for batches in _runs(source):
                frame = pl.DataFrame(pa.Table.from_batches(batches, source.schema))
                yield Chunk.of(frame, self.name, start)
                start += frame.height


def _runs(batches: Iterable[Any]) -> Iterator[list[Any]]:
    """Batches can be tiny, so they are gathered up to a useful size."""
    run, size = [], 0
    for batch in batches:
        run.append(batch)
        if (size := size + batch.nbytes) > _STREAM_BYTES:
            yield run
            run, size = [], 0
    yield run


@contextmanager
def _naming(file: File, *faults: type[BaseException]) -> Iterator[None]:
    faults += (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
    try:
        yield
    except faults as error:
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
        except (TypeError, ValueError, OverflowError):
            # An object column of mixed types, such as 7 and "7".
            column = pl.from_pandas(values.astype("string"))
        columns.append(pl.Series(str(name), column))
    return pl.DataFrame(columns)
