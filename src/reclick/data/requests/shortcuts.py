"""The usual ways to write a value, read without the many calls that other spellings need.

Those would cost milliseconds for each column. The result is what `typed_column` gives.
"""

import re
from datetime import UTC, datetime, timedelta
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from reclick.data.parse.cells import MISSING
from reclick.data.parse.values import whole_numbers_in
from reclick.data.schema.roles import Column
from reclick.data.store.columns import NO_TIME, IdColumn, NumberColumn

_NUMBERS = {int, float, NoneType}
_PLAIN_TEXT = re.compile(r"[0-9A-Za-z_-]*")
_WORDS = frozenset(word.lower() for word in (*MISSING, "true", "false"))
_ISO = re.compile(
    r"20\d\d-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII
)
_SECONDS, _MILLISECONDS = range(10**9, 4 * 10**9), range(10**12, 4 * 10**12)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def read_usual(
    values: list[Any], column: Column, time_format: str | None
) -> IdColumn | NumberColumn | None:
    """None if any value is written in another way."""
    kinds = set(map(type, values))
    try:
        if column.role == "time":
            return None if time_format else NumberColumn(np.array([*map(_time, values)], np.int64))
        if column.role == "weight":
            return None
        if column.role == "number":
            return NumberColumn(np.array(values, np.float64)) if kinds <= _NUMBERS else None
        if kinds == {int} and not whole_numbers_in(column.missing):
            keys, codes = np.unique(np.array(values, np.int64), return_inverse=True)
            return IdColumn(codes.astype(np.int32), pl.Series("id", keys))
        return _text_ids(values, column) if kinds <= {str, NoneType} else None
    except (OverflowError, ValueError):
        return None


def _text_ids(values: list[Any], column: Column) -> IdColumn | None:
    keys = sorted(set(values) - {None})
    if not (
        _PLAIN_TEXT.fullmatch("".join(keys))
        and _WORDS.isdisjoint(map(str.lower, keys))
        and set(column.missing).isdisjoint(keys)
    ):
        return None
    places = dict(zip(keys, range(len(keys)), strict=True)) | {None: -1}
    codes = np.fromiter(map(places.__getitem__, values), np.int32, len(values))
    return IdColumn(codes, pl.Series("id", keys, pl.String))


def _time(value: Any) -> int:
    if value is None:
        return NO_TIME
    if type(value) is int and (value in _SECONDS or value in _MILLISECONDS):
        return value * (1_000_000 if value in _SECONDS else 1000)
    if type(value) is str and _ISO.fullmatch(value):
        moment = datetime.fromisoformat(value)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
    raise ValueError(value)
