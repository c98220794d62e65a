"""Cutting rows into periods: by file, by the calendar, or into equal parts."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from reclick.data.fingerprint import fingerprint
from reclick.data.rows import Rows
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
    return [Period(name, rows.take(members)) for name, members in _members(rows, rule)]


def ledger_entries(rows: Rows, rule: PeriodRule) -> dict[str, str]:
    """Names by fingerprint: of all the rows together, and of each day, file and period.

    The days catch exports that overlap, however they are cut into files.
    """
    rules: list[PeriodRule] = [1, "files", rule, "day" if rows.schema.name_of("time") else 1]
    hashes = rows.hashes()
    entries: dict[str, str] = {}
    for each in dict.fromkeys(rules):
        for name, members in _members(rows, each):
            entries.setdefault(fingerprint(hashes[members]), name)
    return entries


def _members(rows: Rows, rule: PeriodRule) -> list[tuple[str, NDArray[np.int64]]]:
    keys, names = _keys(rows, rule)
    order = np.argsort(keys, kind="stable")
    found, starts = np.unique(keys[order], return_index=True)
    return [
        (names[key], members)
        for key, members in zip(found.tolist(), np.split(order, starts[1:]), strict=True)
    ]


def _keys(rows: Rows, rule: PeriodRule) -> tuple[NDArray[np.int64], dict[int, str]]:
    if rule == "files":
        keys = rows.files
        return keys, {key: rows.file_names[key] for key in np.unique(keys).tolist()}
    if rule == 1:
        more = f" and {len(rows.file_names) - 1} more" * (len(rows.file_names) > 1)
        return np.zeros(len(rows), np.int64), {0: rows.file_names[0] + more}
    if isinstance(rule, int):
        place = (
            np.arange(len(rows))
            if rows.times.has_nulls()
            else rows.moments().rank("min").to_numpy() - 1
        )
        keys = place.astype(np.int64) * rule // len(rows)
        return keys, {key: f"part {key + 1} of {rule}" for key in np.unique(keys).tolist()}
    if rows.schema.name_of("time") is None:
        raise InputError(f"Periods by the {rule} need a time column. Name it with --time.")
    length = _LENGTHS[rule]
    keys = (rows.moments().to_numpy() - (_A_MONDAY - _EPOCH) // _MICROSECOND) // (
        length // _MICROSECOND
    )
    form = {"hour": "%Y-%m-%d %H:00", "day": "%Y-%m-%d", "week": "week of %Y-%m-%d"}[rule]
    return keys, {
        key: (_A_MONDAY + key * length).strftime(form) for key in np.unique(keys).tolist()
    }
