"""One column of a request, from Python values to the type that its role has.

A file's column has one type, and a request's may mix numbers and text. Each kind of value is read
apart from the others, so what a value means never depends on its neighbours.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time
from functools import lru_cache
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reclick.arrays import Indices
from reclick.data.parse import lists
from reclick.data.parse.cells import BadValueError
from reclick.data.parse.chunk import stack
from reclick.data.parse.clocks import as_clocks
from reclick.data.parse.typed import typed_column
from reclick.data.requests.shortcuts import read_usual
from reclick.data.schema.roles import Column, Schema
from reclick.data.store.builders import stored
from reclick.data.store.columns import ListColumn, NumberColumn, TypedColumn, ids_of
from reclick.errors import InputError

_TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String, bool: pl.Boolean}
_FEW_VALUES, _SHORT = 6, 500
_INT64 = range(-(2**63), 2**63)
_NO_IDS = ("number", "time", "label", "outcome", "weight")


def read_column(
    values: list[Any], column: Column, time_format: str | None, longest: int
) -> TypedColumn:
    """Raises BadValueError. A list may hold `longest` values."""
    if column.role not in ("list", "vector"):
        usual = read_usual(values, column, time_format)
        if usual is None and (few := _as_few(values, column, time_format)):
            return few.typed.take(few.places)
        return stored(read_single(values, column, time_format), column) if usual is None else usual
    rows = _as_lists(values, column.separator)
    lengths = np.array([len(row or ()) for row in rows], np.int32)
    flat = list(chain.from_iterable(filter(None, rows)))
    if column.role == "vector":
        return _vectors(flat, lengths, column)
    _refuse(lengths > longest, lengths, f"the limit is {longest:,}. Send the newest ones.")
    of_ids = Column(name=column.name, role="category", reason="")
    with _within(lengths):
        ids = ids_of(read_column(flat, of_ids, None, 0))
    return ListColumn.of(ids, lengths, np.array([row is None for row in rows], bool))


class _Few(NamedTuple):
    series: pl.Series
    typed: TypedColumn
    places: Indices


def _as_few(values: list[Any], column: Column, time_format: str | None) -> _Few | None:
    """Flags and labels have a few spellings, which are read once for all requests."""
    # 1 and true are equal in Python, and may not be as IDs.
    marked: list[tuple[Any, Any]] = [(type(value), value) for value in values]
    try:
        if not 0 < len(own := set(marked)) <= _FEW_VALUES or len(repr(own)) > _SHORT:
            return None
        found = _read_once(seen := tuple(sorted(own, key=repr)), column, time_format)
    except (TypeError, BadValueError):
        return None
    return _Few(*found, np.fromiter(map(seen.index, marked), np.int32, len(values)))


@lru_cache(1024)
def _read_once(
    seen: tuple[tuple[Any, Any], ...], column: Column, time_format: str | None
) -> tuple[pl.Series, TypedColumn]:
    series = _read_each([value for _, value in seen], column, time_format)
    is_label = column.role in ("label", "outcome")
    return series, NumberColumn(series.to_numpy()) if is_label else stored(series, column)


def read_single(values: list[Any], column: Column, time_format: str | None = None) -> pl.Series:
    few = _as_few(values, column, time_format)
    return few.series.gather(few.places) if few else _read_each(values, column, time_format)


def _read_each(values: list[Any], column: Column, time_format: str | None) -> pl.Series:
    kinds = set(map(type, values)) - {NoneType}
    is_id = column.role not in _NO_IDS
    if kinds - _TYPES.keys() or (is_id and float in kinds) or _may_overflow(values, kinds):
        values = [_plain(value, row, is_id) for row, value in enumerate(values)]
        kinds = set(map(type, values)) - {NoneType}
    if len(kinds) < 2:
        return _of_one_kind(values, next(iter(kinds), int), column, time_format)
    parts, places = list[pl.Series](), np.arange(len(values))
    for kind in filter(kinds.__contains__, _TYPES):
        rows = np.flatnonzero([type(value) is kind for value in values])
        places[rows] = len(values) + sum(map(len, parts)) + np.arange(len(rows))
        try:
            parts.append(_of_one_kind([values[row] for row in rows], kind, column, time_format))
        except BadValueError as error:
            raise BadValueError(int(rows[error.row]), str(error)) from None
    return stack([parts[0].clear(len(values)), *parts]).gather(places)


def read_time(schema: Schema, value: Any) -> int:
    """In microseconds, read like the times of the log."""
    if (name := schema.name_of("time")) is None:
        raise InputError("This model was trained without times, so it has no use for one. Drop it.")
    try:
        times = read_column([value], schema[name], schema.time_format, 0)
    except BadValueError as error:
        raise InputError(f"The time {error}") from None
    assert isinstance(times, NumberColumn)
    return int(times.values[0])


def read_clocks(values: list[Any]) -> pl.Series:
    text = [None if v is None else str(_plain(v, row, False)) for row, v in enumerate(values)]
    return as_clocks(pl.Series(text, dtype=pl.String))


def _may_overflow(values: list[Any], kinds: set[type]) -> bool:
    if int not in kinds:
        return False
    whole = [value for value in values if type(value) is int]
    return min(whole) not in _INT64 or max(whole) not in _INT64


def _plain(value: Any, row: int, is_id: bool) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if is_id and type(value) is float and value.is_integer() and abs(value) <= 2**53:
        return int(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if type(value) is int and value not in _INT64:
        return str(value)
    if value is not None and type(value) not in _TYPES:
        kind = {dict: "an object"}.get(type(value), f"a {type(value).__name__}")
        raise BadValueError(row, f"holds {kind}. Give text, a number or null.")
    return value


def _of_one_kind(
    values: list[Any], kind: type, column: Column, time_format: str | None
) -> pl.Series:
    return typed_column(pl.Series(column.name, values, _TYPES[kind]), column, time_format)


def _as_lists(values: list[Any], separator: str | None) -> list[list[Any] | None]:
    """Whatever is no list is one as a file writes it, such as 3|7."""
    rows: list[Any] = [list(v) if isinstance(v, tuple | np.ndarray) else v for v in values]
    written = {
        at: _plain(row, at, True)
        for at, row in enumerate(rows)
        if row is not None and type(row) is not list
    }
    if written:
        text = pl.Series(list(map(str, written.values())), dtype=pl.String)
        for at, row in zip(written, lists.as_lists(text, separator).to_list(), strict=True):
            rows[at] = row
    return rows


def _vectors(flat: list[Any], lengths: Indices, column: Column) -> NumberColumn:
    width, matrix = column.width, np.full((len(lengths), column.width), np.nan)
    problem = f"this vector has {width}. Give {width}, or none."
    _refuse((lengths != width) & (lengths != 0), lengths, problem)
    with _within(lengths):
        numbers = read_column(flat, Column(name=column.name, role="number", reason=""), None, 0)
    assert isinstance(numbers, NumberColumn)
    matrix[lengths > 0] = numbers.values.reshape(-1, width)
    return NumberColumn(matrix)


def _refuse(bad: np.ndarray, lengths: Indices, problem: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise BadValueError(row, f"holds {lengths[row]:,} values, but {problem}")


@contextmanager
def _within(lengths: Indices) -> Iterator[None]:
    """Trace a bad value in lists that stand end to end to its row."""
    try:
        yield
    except BadValueError as error:
        row = np.searchsorted(np.cumsum(lengths), error.row, side="right")
        raise BadValueError(int(row), str(error)) from None
