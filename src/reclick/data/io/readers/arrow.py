"""Typed columns: Parquet, Arrow IPC, and Polars, pandas and Arrow frames."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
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

    @property
    def has_offsets(self) -> bool:
        """Whether a column of times is in a zone like +05:30, on which Polars panics."""
        with _naming(self.file, ValueError), self._batches() as (schema, _):
            return bool(_in_utc(schema) != schema)

    @contextmanager
    def _batches(self) -> Iterator[tuple[Any, Iterable[Any]]]:
        import pyarrow as pa  # Only these files need it, and it is slow to import.
        import pyarrow.parquet as pq

        with pa.OSFile(os.fspath(self.plain)) as file:
            if self.kind == "parquet":
                content = pq.ParquetFile(file)
                yield content.schema_arrow, content.iter_batches()
            else:
                content = pa.ipc.open_file(file)
                yield content.schema, map(content.get_batch, range(content.num_record_batches))

    @cached_property
    def columns(self) -> list[str]:
        with _naming(self.file, ValueError), self._batches() as (schema, _):
            return list(schema.names)

    def chunks(self) -> Iterator[Chunk]:
        if self.has_offsets:
            with _naming(self.file, ValueError), self._batches() as (schema, batches):
                yield from _chunks_of(batches, schema, self.name)
            return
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
            source = pa.ipc.open_stream(stream)
            yield from _chunks_of(source, source.schema, self.name)


def _chunks_of(batches: Iterable[Any], schema: Any, name: str) -> Iterator[Chunk]:
    import pyarrow as pa

    start = 1
    for run in _runs(batches):
        frame = _from_arrow(pa.Table.from_batches(run, schema))
        yield Chunk.of(frame, name, start)
        start += frame.height


def _from_arrow(table: Any) -> pl.DataFrame:
    schema = _in_utc(table.schema)
    return pl.DataFrame(table if schema == table.schema else table.cast(schema))


def _in_utc(schema: Any) -> Any:
    """Polars knows named zones alone. The moments stay the same."""
    import pyarrow as pa

    for at, field in enumerate(schema):
        if pa.types.is_timestamp(field.type) and (field.type.tz or "").startswith(("+", "-")):
            schema = schema.set(at, field.with_type(pa.timestamp(field.type.unit, "UTC")))
    return schema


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
    except InputError:
        raise
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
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
        import pyarrow as pa

        return _from_arrow(pa.table(frame))
    if are_records(frame):
        return _from_records(frame)
    raise InputError(
        f"A {type(frame).__name__} is not data that reclick reads. "
        "Pass a path, a glob, a list of dicts, or a Polars, pandas or Arrow frame."
    )


def are_records(source: Any) -> bool:
    return isinstance(source, Sequence) and len(source) > 0 and isinstance(source[0], Mapping)


def _from_records(rows: Sequence[Any]) -> pl.DataFrame:
    """A key that a row lacks is null there."""
    for at, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"Row {at + 1} of the list is a {type(row).__name__}. Give dicts.")
    columns = []
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [_plain(row.get(key)) for row in rows]
        kinds = {type(value) for value in values if value is not None}
        try:
            # As floats, large IDs would lose digits.
            column = pl.Series(values) if len(kinds) < 2 else None
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            column = None
        if column is None or column.dtype == pl.Object:
            column = pl.Series([None if v is None else str(v) for v in values], dtype=pl.String)
        columns.append(column.alias(str(key)))
    return pl.DataFrame(columns, height=len(rows))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.astype("datetime64[us]") if value.dtype.kind == "M" else value
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _from_pandas(frame: Any) -> pl.DataFrame:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The frame has several columns called {name!r}. Rename all but one.")
    columns = []
    for name, values in frame.items():
        if getattr(values.dtype, "tz", None) is not None:
            values = values.dt.tz_convert("UTC")
        try:
            # Polars cannot turn intervals, as `pd.cut` makes them, or periods into text.
            as_text = values.dtype.name.startswith(("category", "interval", "period"))
            column = pl.from_pandas(values.astype("string") if as_text else values)
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            # An object column of mixed types, such as 7 and "7", or of times with offsets.
            column = pl.from_pandas(values.astype("string"))
        columns.append(pl.Series(str(name), column))
    return pl.DataFrame(columns)
