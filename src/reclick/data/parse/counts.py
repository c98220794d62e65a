"""Rows that count k clicks in n impressions."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.parse.cells import reject
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import locating
from reclick.data.parse.values import as_counts
from reclick.data.schema.roles import Column


def halves(
    clicks: NDArray[np.float64], shown: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.int8], NDArray[np.float64]]:
    """Each row as a positive and a negative: its place, its label and its weight, if above 0."""
    weights = np.column_stack([clicks, shown - clicks]).ravel()
    kept = np.flatnonzero(weights)
    return kept // 2, (1 - kept % 2).astype(np.int8), weights[kept]


def as_weighted_rows(chunk: Chunk, label: Column) -> Chunk:
    """A row without a count of impressions is one impression."""
    name, total = chunk.find(label.name), chunk.find(str(label.out_of))
    if name is None:
        return chunk
    with locating(chunk, name):
        clicks = as_counts(chunk.frame[name])
    shown = pl.repeat(1.0, len(chunk), eager=True)
    if total is not None:
        with locating(chunk, total):
            shown = as_counts(chunk.frame[total])
    with locating(chunk, name):
        fix = "Mend the row." if total else f"Add the column {label.out_of!r}."
        reject(chunk.frame[name], clicks > shown, f"which is more than its impressions. {fix}")
    rows, labels, weights = halves(clicks.to_numpy(), shown.to_numpy())
    chunk = chunk.take(rows)
    columns = pl.Series(name, labels), pl.Series(total or label.out_of, weights)
    return replace(chunk, frame=chunk.frame.with_columns(columns))
