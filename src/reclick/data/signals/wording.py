"""The families of a plan's numbers, and what each says of a sample, in plain words."""

import numpy as np

from reclick.arrays import Indices
from reclick.data.parse.times import CALENDAR_TIMES_FROM
from reclick.data.signals import counts, visits
from reclick.data.signals.plan import Plan
from reclick.data.signals.reader import Reader
from reclick.data.signals.segment import ITEM, PAIR, USER, Key
from reclick.data.store.columns import NO_TIME
from reclick.words import counted

_NEIGHBOURS, _AGE = "neighbours", "age of the events"
_UNITS = {"day": 86_400e6, "hour": 3600e6, "minute": 60e6, "second": 1e6}


def families(plan: Plan, of_events: bool) -> dict[str, Indices]:
    """Each with its places among the numbers that are kept. It follows `Reader.numbers`."""
    keys = np.array([plan.name_of(key) for key in plan.keys], object)
    names = [*np.tile(keys.repeat(plan.decay.scales), 2), *keys.repeat(counts.RECENCIES)]
    names += [_NEIGHBOURS] * (4 if plan.is_timed else 2)
    names += [plan.name_of(PAIR)] * visits.NUMBERS * plan.has_visits
    names += [_AGE] * 2 * (plan.is_timed and not of_events)
    kept = np.array(names, object)[list(plan.kept)]
    return {name: np.flatnonzero(kept == name) for name in dict.fromkeys(kept)}


def sentences(
    reader: Reader, rows: Indices, items: Indices, values: list[list[object]], verb: str, hit: str
) -> dict[str, list[str]]:
    """`values` has the samples' IDs in each of the plan's columns. `hit` is empty for events."""
    plan, sums, moments = reader.plan, reader.sums(rows, items), reader.moments[rows]
    is_dated = (moments != NO_TIME) & (moments >= CALENDAR_TIMES_FROM)
    found, tallies = {}, reader.tallies(rows, items, sums)
    for key, (seen, hits, lasts) in zip(plan.keys, tallies, strict=True):
        said = []
        for at in range(len(rows)):
            who, what = "this user" if USER in key else "users", _what(plan, key, values, at)
            if not (count := round(seen[at])):
                said.append(f"{who} never {verb} {what} in the log")
                continue
            text = f"{who} {verb} {what} {counted(count, 'time')}"
            if plan.is_timed and is_dated[at]:
                text += f", last {_length(moments[at] - lasts[at])} ago"
            said.append(text + f", {hits[at] / seen[at]:.0%} {hit}" * bool(hit and plan.is_timed))
        found[plan.name_of(key)] = said
    found[_NEIGHBOURS] = [
        f"a neighbour of this user's items, with a similarity of up to {most:.2g}" if most > 0
        else "no neighbour of this user's items"
        for most in sums.neighbours[:, 2]
    ]  # fmt: skip
    found[_AGE] = [
        f"the newest event is {_length(age)} old"
        if dated and age < moment
        else "the row sees the whole log"
        for age, dated, moment in zip(sums.ages, is_dated, moments, strict=True)
    ]
    return found


def _what(plan: Plan, key: Key, values: list[list[object]], at: int) -> str:
    others = [
        f"{plan.columns[column]} {'missing' if values[column][at] is None else values[column][at]}"
        for column in key
        if column not in PAIR
    ]
    return " ".join(["this item" if ITEM in key else "items", *(f"({each})" for each in others)])


def _length(microseconds: float) -> str:
    unit = next((name for name, size in _UNITS.items() if microseconds >= size), "second")
    return counted(round(max(microseconds, 0) / _UNITS[unit]), unit)
