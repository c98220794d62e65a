"""What a log's time column gives: its form, and the hour and the weekday as features."""

from collections.abc import Collection

import numpy as np
import polars as pl

from reclick.data.parse import times
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Column, TimePart

_NAMES: dict[TimePart, str] = {"hour": "hour_of_day", "weekday": "day_of_week"}
_SPANS_AWAY = 5


def derived_columns(moments: pl.Series, taken: Collection[str]) -> list[Column]:
    """Those that vary: whole days have no hour, and one day's log no weekday."""
    columns = []
    for part, name in _NAMES.items():
        values = times.time_part(moments.drop_nulls().to_numpy(), part)
        # A few stray times do not make it vary.
        if len(values) and np.bincount(values).max() < 0.99 * len(values):
            while name in taken:
                name = f"{moments.name}_{name}"
            reason = f"from {moments.name}, in UTC"
            columns.append(Column(name=name, role="category", reason=reason, derived=part))
    return columns


def note_strays(moments: pl.Series, notices: Notices) -> None:
    known = moments.drop_nulls().to_numpy().astype(np.float64)
    if len(known) < 200:
        return
    first, last = np.quantile(known, [0.01, 0.99])
    margin = _SPANS_AWAY * (last - first)
    if margin and (strays := (known < first - margin) | (known > last + margin)).any():
        example = np.datetime64(int(known[strays][0]), "us").astype("datetime64[D]")
        notices.note(
            f"A few values of {moments.name} lie far from the rest, such as {example}. "
            "Their rows are kept, as the oldest or the newest."
        )
