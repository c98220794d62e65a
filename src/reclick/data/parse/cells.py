"""A column's values as text, the spellings of a missing one, and refusing a bad one."""

import polars as pl

MISSING = [
    *("", "null", "NULL", "Null", "nan", "NaN", "NAN", "N/A", "n/a", "#N/A", "#NA", "<NA>", "\\N"),
    *("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"),
]
# These may be real categories (NA is Namibia), but never numbers.
DOUBTFUL = (
    "NA",
    "na",
    "n.a.",
    "None",
    "none",
    "NaT",
    "nil",
    "-",
    "--",
    "\u2013",
    "\u2014",
    "?",
    ".",
)
MISSING_NUMBER = [*MISSING, *DOUBTFUL]


class BadValueError(Exception):
    """A value that its column's role cannot take. The caller adds the file and the column."""

    def __init__(self, row: int, problem: str, bad: pl.Series | None = None) -> None:
        super().__init__(problem)
        self.row, self.bad = row, bad


def reject(values: pl.Series, bad: pl.Series, problem: str, skippable: bool = True) -> None:
    """Raise for the first row where `bad` holds.

    A problem of the whole column, such as an ambiguous date order, is not `skippable`.
    """
    bad = bad.fill_null(False)
    if bad.any():
        row = bad.arg_true()[0]
        shown = "is empty" if values[row] is None else f"holds {str(values[row])[:60]!r}"
        raise BadValueError(row, f"{shown}, {problem}", bad if skippable else None)


def as_text(values: pl.Series, missing: list[str] = MISSING) -> pl.Series:
    """Trimmed text, null where it spells a missing value."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        raise BadValueError(0, "holds lists or records where single values are needed.")
    if values.dtype == pl.Binary:
        values = values.bin.encode("hex")
    elif values.dtype == pl.Duration:
        values = values.dt.total_seconds(fractional=True)
    text = values.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(missing).fill_null(False), None)


def are_plain_numbers(values: pl.Series) -> bool:
    """Whether text is all numbers as Python writes them. It spares a wide table many patterns."""
    is_text = values.dtype == pl.String
    return is_text and values.cast(pl.Float64, strict=False).null_count() == values.null_count()
