"""A time of day that has a column of its own, beside the date."""

import polars as pl

from reclick.data.parse import times
from reclick.data.parse.cells import MISSING_NUMBER, as_text, reject
from reclick.data.parse.times import some_text

# A spreadsheet gives a time of day the date on which its calendar starts.
_NO_DATE = r"^(1899-12-3[01]|1900-01-01|1904-01-01)[ T]"


def are_clocks(values: pl.Series) -> bool:
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values.dtype == pl.Time
    text = some_text(values)
    is_shaped = len(text) and 2 * text.str.contains(r"\d:\d\d").sum() > len(text)
    return bool(is_shaped) and _since_midnight(text).count() >= 0.9 * len(text)


def as_clocks(values: pl.Series) -> pl.Series:
    """Microseconds since midnight in UTC."""
    if values.dtype == pl.Time:
        return values.cast(pl.Int64) // 1000
    text = as_text(values, MISSING_NUMBER)
    distinct = text.drop_nulls().unique()
    found = text.replace_strict(
        distinct, _since_midnight(distinct), default=None, return_dtype=pl.Int64
    )
    problem = "which is no time of day. Write it like 18:30:00, or ignore the column."
    reject(values, found.is_null() & text.is_not_null(), problem)
    return found


def are_whole_days(moments: pl.Series) -> bool:
    return moments.count() > 0 and bool((moments % times.DAY == 0).all())


def combined(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """Add the clock to each date at midnight. If its clock is missing, the time is missing."""
    return dates.zip_with(dates % times.DAY != 0, dates + clocks)


def _since_midnight(text: pl.Series) -> pl.Series:
    rest, clock = times.date_and_clock(text.str.replace(_NO_DATE, ""))
    return times.time_of_day(clock).set((rest != "") | clock["hour"].is_null(), None)
