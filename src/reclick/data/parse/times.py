"""Reading one column as times. Day and month are never guessed."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.parse.cells import MISSING_NUMBER, are_plain_numbers, as_text, reject
from reclick.data.parse.numbers import parse_numbers
from reclick.data.schema import names
from reclick.data.schema.roles import TimePart

DAY_FIRST, MONTH_FIRST, COUNTER = "day-first", "month-first", "counter"

CALENDAR_TIMES_FROM = 10**14
"""Smaller times, in microseconds, are taken for counters."""

_HOUR = 3_600_000_000
DAY = 24 * _HOUR
_EXCEL_DAYS = (25_569, 73_051)
"""The years 1970 to 2099, as spreadsheets count days."""
_SMALLEST_EPOCH = 1e8
_PACKED = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
# A single such number may as well be an epoch time, or a packed date of another kind.
_PACKED_IF_ALL = ((8, "%y%m%d%H"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"))
_ISO_FORMS = [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in " T" for zone in ("", "%#z")]
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_CLOCK = (
    r"(?:^|[\st,_]+(?:at )?)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?<half>[ap]\.?m\.?)?\s*(?:z|utc|gmt)?\s*"
    r"(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?"
)
_DAY_OF_WEEK = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s*"
_DATES = (
    r"^(?<year>\d{4})[-/.年 ] ?(?<month>\d\d?|[a-z]+)[-/.月 ] ?(?<day>\d\d?)[日.]?$",
    r"^(?<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?:of )?(?<month>[a-z]+)\.?,?[-/ ]?"
    r"(?<year>\d{4}|\d\d)$",
    r"^(?<month>[a-z]+)\.?[-/ ]?(?<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]+(?<year>\d{4}|\d\d)$",
)
_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)[t ](\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{4})(\d\d)(\d\d)[t ](\d\d?):?(\d\d)$", "$1-$2-$3 $4:$5"),
    (r"(/\d{4}):", "$1 "),
    (r"(\d[-/.]\d+[-/.]\d+[t ]\d\d?)( ?[ap]m)?$", "${1}:00${2}"),
)
"""Packed dates, web servers' logs, and an hour without its minutes."""
_OPEN_ORDER = r"^(?<a>\d\d?)[-/. ] ?(?<b>\d\d?)[-/.,] ?(?<year>\d{4}|\d\d)$"
_STATE_IT = "Pass --set columns.time_format=day-first or month-first, or a form such as '%y/%m/%d'."


def as_times(values: pl.Series, time_format: str | None = None) -> pl.Series:
    """Microseconds since 1970. A time without a zone counts as UTC."""
    times, present = _parse(values, time_format)
    reject(
        values,
        times.is_null() & present,
        f"which is no time{f' ({time_format})' if time_format else ''} that can be read without "
        "guessing. Write it like 2024-01-31 18:30:00, state its form as in "
        "--set columns.time_format=day-first or '%d/%m/%Y', or ignore the column.",
    )
    return times.alias(values.name)


def settle_format(values: pl.Series) -> str | None:
    """Infer the `time_format` from a whole column, so that `as_times` reads any part alike."""
    if values.dtype in (pl.Datetime, pl.Date):
        return None
    numbers = _numbers(values).drop_nulls()
    if 2 * len(numbers) <= values.count():
        return _order(values, as_text(values, MISSING_NUMBER))
    digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    if _are_mostly(_packed(digits, 8, _PACKED[8]).is_not_null()):
        return None
    for size, form in _PACKED_IF_ALL:
        if _are_mostly(_packed(digits, size, form).is_not_null()):
            return form
    is_calendar = _are_mostly(numbers.is_between(*_EXCEL_DAYS))
    return None if is_calendar or np.median(numbers) >= _SMALLEST_EPOCH else COUNTER


def some_text(values: pl.Series) -> pl.Series:
    """The first values that are not missing, or none of a column of plain numbers."""
    if are_plain_numbers(values.head(200)) and values.head(200).count():
        return pl.Series(values.name, [], pl.String)
    return as_text(values.drop_nulls().head(200), MISSING_NUMBER).drop_nulls()


def are_dates(values: pl.Series) -> bool:
    """Whether they are dates by their type or their spelling. Numbers are not."""
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values.dtype in (pl.Datetime, pl.Date)
    text = some_text(values)
    # Version numbers such as 10.12.11 are no dates.
    shaped = text.str.contains(r"\d{4}\D|\D\d{4}|\d/\d+/\d|\d-[A-Za-z]{3}-\d")
    shaped |= text.str.contains(r"\d[.-]\d+[.-]\d") & names.says_time(values.name)
    if not len(text) or not _are_mostly(shaped, 0.9):
        return False
    either = _spelled(text, DAY_FIRST).fill_null(_spelled(text, MONTH_FIRST))
    return _are_mostly(either.is_not_null(), 0.9)


def are_packed_days(values: pl.Series) -> bool:
    """Whether they are named like a date, and are numbers such as 20240131."""
    if not names.says_time(values.name) or not (
        values.dtype.is_integer() or values.dtype == pl.String
    ):
        return False
    text = values.drop_nulls().head(200).cast(pl.String)
    return _are_mostly(_packed(text, 8, _PACKED[8]).is_not_null())


def time_part(times: NDArray[np.int64], part: TimePart) -> NDArray[np.int64]:
    """The hour from 0 to 23, or the weekday from 1 for Monday, in UTC."""
    return times // _HOUR % 24 if part == "hour" else (times // DAY + 3) % 7 + 1


def _are_mostly(holds: pl.Series, share: float = 0.99) -> bool:
    return holds.sum() >= share * len(holds)


def _parse(values: pl.Series, time_format: str | None) -> tuple[pl.Series, pl.Series]:
    """The times, and which rows are not empty."""
    if values.dtype in (pl.Datetime, pl.Date):
        return values.dt.epoch("us"), values.is_not_null()
    is_form = time_format is not None and "%" in time_format
    if not is_form and (plain := _plain_numbers(values)) is not None:
        return _from_numbers(plain, time_format == COUNTER), plain.is_not_null()
    text = as_text(values, MISSING_NUMBER)
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    if time_format is not None and is_form:
        times = _by_form(text.str.replace(r"^(\d+)\.0$", "$1"), time_format)
    # Without this, 01-02-03 would pass for the year 1.
    iso = text.set(~text.str.contains(r"^\d{4}-").fill_null(False), None)
    for form in _ISO_FORMS:
        if (iso.is_not_null() & times.is_null()).any():
            times = times.fill_null(_by_form(iso, form))
    rest = text.set(times.is_not_null(), None)
    if rest.count():
        numbers = _numbers(rest)
        # A number that does not fit a stated form is a mistake, unless it is an epoch time.
        fitting = numbers.set((numbers < 10 * _SMALLEST_EPOCH).fill_null(False) & is_form, None)
        times = times.fill_null(_from_numbers(fitting, time_format == COUNTER))
        rest = rest.set(numbers.is_not_null(), None)
    if rest.count():
        order = time_format if time_format in (DAY_FIRST, MONTH_FIRST) else None
        distinct = rest.drop_nulls().unique()
        found = _spelled(distinct, order)
        times = times.fill_null(rest.replace_strict(distinct, found, default=None))
    return times, text.is_not_null()


def _plain_numbers(values: pl.Series) -> pl.Series | None:
    if values.dtype.is_numeric():
        return values.cast(pl.Float64).fill_nan(None)
    if values.dtype != pl.String:
        return None
    for part in (values.head(16), values):
        whole = part.cast(pl.Int64, strict=False)
        if whole.count() < part.count():
            return None
    return whole.cast(pl.Float64)


def _numbers(values: pl.Series) -> pl.Series:
    """Null where a value is no number. A comma in a time can only mark decimals."""
    plain = _plain_numbers(values)
    return parse_numbers(values, "decimals")[0] if plain is None else plain


def _from_numbers(floats: pl.Series, are_counters: bool) -> pl.Series:
    """A value's size tells seconds, milliseconds, microseconds and nanoseconds apart."""
    size = floats.abs().fill_null(0).to_numpy()
    unit = sum((size >= edge).astype(np.int8) for edge in (1e11, 1e14, 1e17))
    floats = floats.set(pl.Series(size > 1e19), None)
    times = (floats * pl.Series(np.array([1e6, 1e3, 1, 1e-3])[unit])).round().cast(pl.Int64)
    if are_counters:
        return times
    if (are_days := floats.is_between(*_EXCEL_DAYS).fill_null(False)).any():
        seconds = ((floats.set(~are_days, None) - _EXCEL_DAYS[0]) * 86_400).round()
        times = (seconds.cast(pl.Int64) * 1_000_000).fill_null(times)
    for digits, form in _PACKED.items():
        if floats.is_between(1.9 * 10 ** (digits - 1), 2.2 * 10 ** (digits - 1)).any():
            text = floats.cast(pl.Int64, strict=False).cast(pl.String)
            times = _packed(text, digits, form).fill_null(times)
    return times


def _packed(text: pl.Series, digits: int, form: str) -> pl.Series:
    century = "(19[7-9]|20)" if form.startswith("%Y") else "[0-3]"
    fits = (text.str.len_bytes() == digits) & text.str.contains(f"^{century}")
    return _by_form(text.set(~fits.fill_null(False), None), form)


def _by_form(text: pl.Series, form: str) -> pl.Series:
    if "%H" in form and "%M" not in form:
        # Polars reads no hour without its minute.
        text, form = text + " 00", form + " %M"
    try:
        return text.str.to_datetime(form, time_unit="us", strict=False).dt.epoch("us")
    except pl.exceptions.PolarsError:
        return pl.repeat(None, len(text), dtype=pl.Int64, eager=True)


def date_and_clock(text: pl.Series) -> tuple[pl.Series, pl.DataFrame]:
    text = text.str.to_lowercase().str.replace_all(r"\s+", " ").str.replace(_DAY_OF_WEEK, "")
    for pattern, rewritten in _REWRITES:
        text = text.str.replace(pattern, rewritten)
    clock = text.str.extract_groups(_CLOCK).struct.unnest()
    return text.str.replace(_CLOCK, " ").str.strip_chars(), clock


def _order(values: pl.Series, text: pl.Series) -> str | None:
    """Whether dates like 01/02/2024 have the day or the month first. One past 12 shows it."""
    distinct = text.filter(~text.str.contains(r"^\d{4}")).unique()
    date, _ = date_and_clock(distinct)
    parts = date.str.extract_groups(_OPEN_ORDER).struct.unnest().cast(pl.Int64)
    a, b, year = parts.get_columns()
    days, months = (a > 12).sum(), (b > 12).sum()
    problem, unclear = "where day and month could be either way round", a != b
    if days and months:
        problem = "but other rows have day and month the other way round"
        unclear = b > 12 if days >= months else a > 12
    elif days and year.is_between(1, 31).all() and a.n_unique() < max(year.n_unique(), 3):
        problem = "where the year could be first or last"
    elif days or months:
        return DAY_FIRST if days else MONTH_FIRST
    rows = text.is_in(distinct.filter(unclear).implode())
    reject(values, rows, f"{problem}. {_STATE_IT}", skippable=False)
    return None


def _spelled(text: pl.Series, order: str | None) -> pl.Series:
    """Dates as people write them, with or without a time of day."""
    date, clock = date_and_clock(text)
    found = [date.str.extract_groups(pattern).struct.unnest() for pattern in _DATES]
    open_order = date.str.extract_groups(_OPEN_ORDER).struct.unnest()
    if order is None:
        # Without a known order, read only the dates that are unambiguous on their own.
        a, b = pl.col("a").cast(pl.Int64), pl.col("b").cast(pl.Int64)
        is_clear = (a == b) | (pl.max_horizontal(a, b) > 12) & (pl.col("year").str.len_bytes() == 4)
        ends = {"a": pl.max_horizontal(a, b), "b": pl.min_horizontal(a, b), "year": pl.col("year")}
        open_order = open_order.select(
            pl.when(is_clear).then(end.cast(pl.String)).alias(name) for name, end in ends.items()
        )
    day, month = ("b", "a") if order == MONTH_FIRST else ("a", "b")
    found.append(open_order.rename({day: "day", month: "month"}))
    parts = pl.select(pl.coalesce(each[name] for each in found) for name in found[0].columns)
    numbers = {name: str(number) for number, name in enumerate(_MONTHS.split(), start=1)}
    year = pl.col("year").cast(pl.Int64)
    days = pl.format(
        "{}-{}-{}",
        pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year),
        pl.col("month").str.head(3).replace(numbers),
        "day",
    )
    return _by_form(parts.select(days).to_series(), "%Y-%m-%d") + time_of_day(clock)


def time_of_day(clock: pl.DataFrame) -> pl.Series:
    hour, minute, second, hours, minutes = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half").str.starts_with("p").cast(pl.Int8)
    is_valid = (
        (hour <= pl.when(half.is_null()).then(24).otherwise(12)) & (minute < 60) & (second < 61)
    )
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half)
    zone = (60 * hours + minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + minute - zone) + second
    return clock.select(pl.when(is_valid).then((seconds * 1e6).round().cast(pl.Int64))).to_series()
