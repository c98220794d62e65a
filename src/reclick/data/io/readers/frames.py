"""Polars, pandas and Arrow frames."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from reclick.data.io.readers.content import Content, Reading
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError, first_line


class Frame(Content):
    kind = "frame"

    def __init__(self, frame: Any, reading: Reading) -> None:
        super().__init__("the frame", reading)
        self.frame = as_polars(frame)

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def tables(self) -> Iterator[Chunk]:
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
