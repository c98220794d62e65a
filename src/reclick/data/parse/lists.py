"""Reading one column as lists of IDs or as vectors, from real lists or from text."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.parse.cells import BadValueError, as_text, reject
from reclick.data.parse.numbers import parse_numbers
from reclick.data.parse.values import as_ids

# The clear separators are rare in ordinary text. The weak ones are common in it.
CLEAR_SEPARATORS = "^|\x02"
WEAK_SEPARATORS = ",; "

_BRACKETS = r"(?s)^\[.*\]$"


def is_list(values: pl.Series) -> bool:
    return values.dtype in (pl.List, pl.Array)


def is_bracketed(text: pl.Series) -> bool:
    """Whether the text spells lists as Python, JSON or NumPy print them."""
    present = text.drop_nulls()
    return len(present) > 0 and bool(present.str.contains(_BRACKETS).all())


def find_separator(text: pl.Series, candidates: str, least_share: float = 0.0) -> str | None:
    """The first of `candidates` that more than `least_share` of the values contain."""
    present = text.drop_nulls()
    for mark in candidates:
        if present.str.contains(mark, literal=True).sum() > least_share * len(present):
            return mark
    return None


def as_lists(values: pl.Series, separator: str | None = None) -> pl.Series:
    """A list in each row, its values as they were stored."""
    if values.dtype == pl.Array:
        values = values.arr.to_list()
    if values.dtype == pl.List:
        if (inner := values.head(0).explode().dtype).is_nested():
            raise BadValueError(0, "holds nested lists or records. Flatten it, or ignore it.")
        if inner.is_float():
            _check_float_ids(values)
        return values
    text = as_text(values)
    bracketed = text.str.contains(_BRACKETS).fill_null(False)
    split = _split(text.set(bracketed, None), separator)
    if not bracketed.any():
        return split
    token = r"""'[^']*'|"(?:[^"\\]|\\.)*"|[^\s,\[\]]+"""
    found = text.str.extract_all(token).list.eval(pl.element().str.strip_chars("'\""))
    return found.zip_with(bracketed, split)


def _split(text: pl.Series, separator: str | None) -> pl.Series:
    """Without a separator from training, each value shows its own."""
    if separator is None:
        only_numbers = text.str.contains(r"^[-+\d.eE,; ]*$")
        weak = text.str.replace_all(r"[,; ]+", "\x02")
        text = weak.zip_with(only_numbers, text.str.replace_all(r"[\^|]", "\x02"))
    elif separator == " ":
        return text.str.extract_all(r"\S+")
    return text.str.split(separator or "\x02")


def _check_float_ids(lists: pl.Series) -> None:
    values, offsets = flatten(lists)
    try:
        as_ids(values.set(values != values.floor(), None))
    except BadValueError as error:
        error.row, error.bad = int(np.searchsorted(offsets, error.row, side="right")) - 1, None
        raise


def lengths(lists: pl.Series) -> pl.Series:
    return lists.list.len().fill_null(0).cast(pl.Int64)


def flatten(lists: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    """All the values end to end, and the offset at which each row's begin."""
    sizes = lengths(lists)
    offsets = np.concatenate([[0], np.cumsum(sizes.to_numpy())])
    return lists.filter(sizes > 0).explode(), offsets


def as_vectors(values: pl.Series, width: int, separator: str | None = None) -> pl.Series:
    """Arrays of `width` floats, NaN where a row has none."""
    lists = as_lists(values, separator)
    sizes = lengths(lists)
    reject(
        sizes,
        (sizes != width) & (sizes != 0),
        f"values, but this vector has {width}. Give each row {width}, or none.",
    )
    flat, _ = flatten(lists)
    numbers, bad = parse_numbers(flat)
    filled = (sizes > 0).to_numpy()
    if bad.any():
        at = bad.arg_true()[0]
        row = int(np.flatnonzero(filled)[at // width])
        rows = np.zeros(len(values), bool)
        rows[filled] = bad.to_numpy().reshape(-1, width).any(axis=1)
        problem = f"holds {flat[at]!r}, which is not a number. Mend it."
        raise BadValueError(row, problem, pl.Series(rows))
    matrix = np.full((len(values), width), np.nan)
    matrix[filled] = numbers.to_numpy().reshape(-1, width)
    return pl.Series(values.name, matrix).set(pl.Series(~filled), None)
