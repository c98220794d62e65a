"""Cutting rows into periods: by file, by the calendar, or into equal parts."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_group
from reclick.data.store.fingerprint import fingerprint
from reclick.data.store.rows import Rows
from reclick.errors import InputError

PeriodRule = Literal["files", "hour", "day", "week"] | PositiveInt

_EPOCH = datetime(1970, 1, 1)
_A_MONDAY = datetime(1970, 1, 5)
_LENGTHS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Period:
    name: str
    rows: Rows


def cut_periods(rows: Rows, rule: PeriodRule) -> list[Period]:
    """The periods that have any rows, oldest first. Days are in UTC, and weeks start on Monday."""
    codes, names = _periods(rows, rule)
    order, offsets = by_group(codes, len(names))
    rows = rows.take(order)
    return [
        Period(name, rows.take(slice(int(start), int(end))))
        for name, start, end in zip(names, offsets[:-2], offsets[1:-1], strict=True)
        if end > start
    ]


def ledger_entries(rows: Rows, rule: PeriodRule) -> dict[str, str]:
    """Names by fingerprint: of all the rows together, and of each day, file and period.

    The days catch exports that overlap, however they are cut into files.
    """
    rules: list[PeriodRule] = [1, "files", rule, "day" if rows.schema.name_of("time") else 1]
    entries: dict[str, str] = {}
    for each in rules:
        if str(each) not in rows.ledger:
            rows.ledger[str(each)] = _fingerprints(rows, each)
        entries |= {key: name for key, name in rows.ledger[str(each)].items() if key not in entries}
    return entries


def _fingerprints(rows: Rows, rule: PeriodRule) -> dict[str, str]:
    """They are made of sums, so shuffled rows have the same ones."""
    (codes, names), hashes = _periods(rows, rule), rows.hashes()
    sums = np.zeros((2, len(names)), np.uint64)
    for at in arrays.blocks(len(rows)):
        own = codes[at].astype(np.intp)
        np.add.at(sums[0], own, hashes[at])
        np.add.at(sums[1], own, arrays.mix(hashes[at]))
    found: dict[str, str] = {}
    for at_name in np.flatnonzero(sums.any(axis=0)):
        found.setdefault(fingerprint([sums[:, at_name]]), names[at_name])
    return found


def _periods(rows: Rows, rule: PeriodRule) -> tuple[Indices, list[str]]:
    """Each row's place among the names."""
    count, files = len(rows), rows.store.file_names
    if rule == "files":
        return rows.files, list(files)
    if rule == 1:
        more = f" and {len(files) - 1} more" * (len(files) > 1)
        return arrays.constant(count, 0, np.int32), [files[0] + more]
    moments = rows.moments()
    if isinstance(rule, int):
        moments, parts = moments if rows.is_timed else arrays.counting(count), min(rule, count)
        ends = arrays.sorted_copy(moments)[(np.arange(1, parts) * count - 1) // parts]
        return _bins(moments, ends), [f"part {at + 1} of {rule}" for at in range(parts)]
    if rows.schema.name_of("time") is None:
        raise InputError(f"Periods by the {rule} need a time column. Name it with --time.")
    length, origin = _LENGTHS[rule] // _MICROSECOND, (_A_MONDAY - _EPOCH) // _MICROSECOND
    found = [np.unique((moments[at] - origin) // length) for at in arrays.blocks(count)]
    keys = np.unique(np.concatenate(found))
    form = {"hour": "%Y-%m-%d %H:00", "day": "%Y-%m-%d", "week": "week of %Y-%m-%d"}[rule]
    names = [(_A_MONDAY + key * _LENGTHS[rule]).strftime(form) for key in keys.tolist()]
    return _bins(moments, origin + keys[1:] * length - 1), names


def _bins(values: Array, ends: Array) -> Indices:
    """Bin i reaches up to and including `ends[i]`."""
    return arrays.computed(len(values), lambda at: ends.searchsorted(values[at]).astype(np.int32))
