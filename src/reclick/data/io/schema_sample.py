"""A bounded sample of a source, which does not depend on how it was cut into chunks."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.parse.chunk import Chunk, concatenate

MOST_ROWS = 500_000
RUN = 250
"""Rows are kept in runs, so that a row counter or a request still shows as one."""

_MOST_BYTES = 200_000_000


def sample(chunks: Iterable[Chunk]) -> Chunk:
    """Every run of rows, or every second, fourth and so on, as many as fit.

    The row where each column first changes is kept too, so that a column looks constant in the
    sample only if it is.
    """
    kept: list[tuple[Chunk, NDArray[np.int64]]] = []
    constant: dict[str, pl.Series] | None = None
    changes: list[int] = []
    start, stride, most = 0, 1, None
    for chunk in chunks:
        if constant is None:
            single = [v for v in chunk.frame if not v.dtype.is_nested() and v.dtype != pl.Object]
            constant = {values.name: values.head(1) for values in single}
        for name, first in list(constant.items()):
            if (row := _first_change(chunk.frame[name], first)) is not None:
                changes.append(start + row)
                del constant[name]
        kept.append(_thinned(chunk, np.arange(start, start + len(chunk)), stride, changes))
        start += len(chunk)
        if most is None and start >= RUN:
            run = concatenate([chunk.take(slice(0, RUN)) for chunk, _ in kept]).frame.head(RUN)
            most = max(min(MOST_ROWS, _MOST_BYTES * RUN // _size(run)), RUN)
        while most is not None and start > most * stride:
            stride *= 2
            kept = [_thinned(chunk, places, stride, changes) for chunk, places in kept]
    return concatenate([chunk for chunk, _ in kept])


def _first_change(values: pl.Series, first: pl.Series) -> int | None:
    if values.dtype.is_nested():
        return 0
    if values.dtype != first.dtype:
        values, first = values.cast(pl.String), first.cast(pl.String)
    rows = values.ne_missing(first).arg_true()
    return int(rows[0]) if len(rows) else None


def _thinned(
    chunk: Chunk, places: NDArray[np.int64], stride: int, changes: list[int]
) -> tuple[Chunk, NDArray[np.int64]]:
    if stride == 1:
        return chunk, places
    keep = (places // RUN % stride == 0) | np.isin(places, changes)
    chunk = chunk.filter(keep)
    # Filtered strings keep the whole chunk's buffer alive until they are copied.
    text = chunk.frame.select(pl.col(pl.String) + "")
    return replace(chunk, frame=chunk.frame.with_columns(text.get_columns())), places[keep]


def _size(frame: pl.DataFrame) -> int:
    """About how many bytes the values take, judged by their content alone."""
    size = 16 * frame.height * frame.width
    for values in frame:
        if values.dtype == pl.String:
            size += int(values.str.len_bytes().sum())
        elif values.dtype == pl.List:
            size += 8 * int(values.list.len().sum())
        elif isinstance(values.dtype, pl.Array):
            size += 8 * values.dtype.size * len(values)
    return size
