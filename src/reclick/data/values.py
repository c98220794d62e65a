"""Reading one column as IDs, numbers, labels, weights or times, however it was stored."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.schema import Comma
from reclick.data.table import stack

_MISSING = ["", "null", "NULL", "nan", "NaN", "NAN", "N/A", "n/a", "#N/A", "<NA>", "\\N"]
# These may be real categories (NA is Namibia), but never numbers.
_MISSING_NUMBER = [*_MISSING, "NA", "na", "None", "none", "NaT", "-", "?"]
_BOOLEANS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
_LABEL_WORDS = {
    "true": "1",
    "yes": "1",
    "t": "1",
    "y": "1",
    "false": "0",
    "no": "0",
    "f": "0",
    "n": "0",
}
_COMMA_USES: dict[Comma, str] = {
    "decimals": r"^[-+]?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?$",
    "thousands": r"^[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$",
}
_YEAR_FIRST = r"^(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})"
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z")


class BadValueError(Exception):
    """A value that its column's role cannot take. The caller adds the file and the column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def reject(values: pl.Series, bad: pl.Series, problem: str) -> None:
    """Raise for the first row where `bad` holds, quoting its value."""
    rows = bad.fill_null(False).arg_true()
    if len(rows):
        value = values[rows[0]]
        shown = "is empty" if value is None else f"holds {str(value)[:60]!r}"
        raise BadValueError(rows[0], f"{shown}, {problem}")


def as_text(values: pl.Series, missing: list[str] = _MISSING) -> pl.Series:
    """Trimmed text, null where it spells a missing value."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        raise BadValueError(0, "holds lists or records where single values are needed.")
    if values.dtype == pl.Binary:
        values = values.bin.encode("hex")
    elif values.dtype == pl.Duration:
        values = values.dt.total_seconds(fractional=True)
    text = values.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(missing).fill_null(False), None)


def as_ids(values: pl.Series) -> pl.Series:
    """64-bit integers if all are, else text. 7, "7" and 7.0 are one ID; "007" is another."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
        exact_up_to = 2.0**24 if values.dtype == pl.Float32 else 2.0**53
        reject(
            values,
            values.abs() > exact_up_to,
            "a float too large to keep an ID's digits. Store IDs as text or integers.",
        )
        if (values == values.floor()).all():
            return values.cast(pl.Int64)
    if values.dtype.is_integer():
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else values.cast(pl.String)
    text = as_text(values).str.replace(r"^(-?\d+)\.0+$", "${1}").replace(_BOOLEANS)
    whole = text.cast(pl.Int64, strict=False)
    if whole.cast(pl.String).eq_missing(text).all():
        return whole
    return text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)


def index_of(ids: pl.Series, keys: pl.Series) -> NDArray[np.int64]:
    """Where each ID stands among the distinct `keys`, or -1."""
    if ids.dtype != keys.dtype:
        ids, keys = ids.cast(pl.String), keys.cast(pl.String)
    places = keys.to_frame("id").with_row_index("at")
    found = ids.to_frame("id").join(places, on="id", how="left", maintain_order="left")["at"]
    return found.cast(pl.Int64).fill_null(-1).to_numpy()


def distinct(*parts: pl.Series) -> pl.Series:
    """The IDs that occur in any part, sorted."""
    return as_ids(stack([part.drop_nulls().unique() for part in parts])).unique().sort()


def codes(ids: pl.Series) -> NDArray[np.int64]:
    """A small integer for each distinct value, in sorted order, and -1 for null."""
    return (ids.rank("dense").cast(pl.Int64).fill_null(0) - 1).to_numpy()


def parse_numbers(values: pl.Series, comma: Comma | None = None) -> tuple[pl.Series, pl.Series]:
    """The column as floats, and which rows hold something that is no number."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).fill_nan(None), pl.repeat(False, len(values), eager=True)
    text = as_text(values, _MISSING_NUMBER)
    match comma_use(text, comma):
        case "decimals":
            text = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        case "thousands":
            text = text.str.replace_all(",", "", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    return numbers.fill_nan(None), numbers.is_null() & text.is_not_null()


def comma_use(values: pl.Series, known: Comma | None = None) -> Comma | None:
    """What the commas in a column of numbers mark. `known` settles it where both would fit."""
    if values.dtype != pl.String or not (has_comma := values.str.contains(",", literal=True)).any():
        return None
    text = as_text(values, _MISSING_NUMBER)
    fits = [use for use, pattern in _COMMA_USES.items() if text.str.contains(pattern).all()]
    if len(fits) > 1 and known is None:
        problem = "where the comma may mark decimals or thousands. Write numbers like 1234.5."
        reject(text, has_comma, problem)
    return known if len(fits) > 1 else next(iter(fits), None)


def as_numbers(values: pl.Series, comma: Comma | None = None) -> pl.Series:
    numbers, bad = parse_numbers(values, comma)
    reject(
        values,
        bad,
        "which is not a number. Mend it, or train with this column under columns.category.",
    )
    return numbers


def as_weights(values: pl.Series) -> pl.Series:
    weights, _ = parse_numbers(values)
    usable = (weights.is_finite() & (weights >= 0)).fill_null(False)
    reject(
        values, ~usable, "but a weight must be a number, 0 or more. Mend it, or ignore the column."
    )
    return weights


def as_labels(values: pl.Series) -> pl.Series:
    """0 or 1, from 0/1, -1/+1, true/false or yes/no."""
    spelled = values
    if not values.dtype.is_numeric():
        spelled = as_text(values).str.to_lowercase().replace(_LABEL_WORDS)
    numbers, _ = parse_numbers(spelled)
    negative = 0.0 if (numbers == 0).any() else -1.0
    reject(
        values,
        ~numbers.is_in([negative, 1.0]).fill_null(False),
        "but a label must be 0/1, -1/+1, true/false or yes/no. "
        "Mend the row, name another column with --label, or for amounts use --loss mse or ziln.",
    )
    return (numbers == 1).cast(pl.Int8)


def as_real_labels(values: pl.Series) -> pl.Series:
    labels, _ = parse_numbers(values)
    usable = (labels.abs() < 1e30).fill_null(False)
    reject(values, ~usable, "but a label must be a finite number. Mend or remove the row.")
    return labels


def as_times(values: pl.Series, time_format: str | None = None) -> pl.Series:
    """Microseconds since 1970. A time without a zone counts as UTC."""
    if values.dtype in (pl.Datetime, pl.Date):
        return values.dt.epoch("us")
    if values.dtype.is_numeric() and time_format is None:
        return _from_epoch(values)
    text = as_text(values, _MISSING_NUMBER)
    if time_format is None and not parse_numbers(text)[1].any():
        whole = text.cast(pl.Int64, strict=False)
        return _from_epoch(whole if whole.null_count() == text.null_count() else as_numbers(text))

    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    iso = text.str.replace(_YEAR_FIRST + "T?\\s*", "${1}-${2}-${3} ").str.strip_chars()
    iso = iso.str.replace(r"\s*(Z|UTC)$", "+00:00")
    attempts = [(text, time_format)] if time_format else []
    # Without this, 01-02-03 would pass for the year 1.
    iso = iso.set(~text.str.contains(_YEAR_FIRST).fill_null(False), None)
    for spelled, pattern in attempts + [(iso, f"%Y-%m-%d{clock}") for clock in _CLOCKS]:
        if times.null_count() > text.null_count():
            parsed = spelled.str.to_datetime(pattern, time_unit="us", strict=False)
            times = times.fill_null(parsed.dt.epoch("us"))
    reject(
        values,
        times.is_null() & text.is_not_null(),
        "which is no time that can be read without guessing. Write it like 2024-01-31 18:30:00, "
        "state its form as in --set columns.time_format='%d/%m/%Y', or ignore the column.",
    )
    return times


def _from_epoch(numbers: pl.Series) -> pl.Series:
    """A value's size tells seconds, milliseconds, microseconds and nanoseconds apart."""
    floats = numbers.cast(pl.Float64).fill_nan(None)
    if floats.is_between(19_000_101, 21_001_231).all():
        days = floats.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if days.null_count() == floats.null_count():
            return days.dt.epoch("us")
    reject(numbers, floats.abs() > 1e19, "which is too large for a time. Mend it.")
    unit = np.searchsorted([1e11, 1e14, 1e17], floats.abs().fill_null(0).to_numpy(), side="right")
    return (floats * pl.Series(1e6 / 1e3**unit)).round().cast(pl.Int64)
