"""Numbers as text, with either mark for decimals and with their digits grouped or not."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from reclick.data.parse.cells import MISSING_NUMBER, as_text, reject
from reclick.data.schema.roles import Comma

_DECIMAL_COMMA = r"^[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?$"
_THOUSANDS_COMMA = r"^[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?$"
_THOUSANDS_DOT = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"
_THOUSANDS_GAP = r"^[-+]?[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d+)?$"
_NUMBER_LIKE = r"^[-+]?[\d.,]+$"
_FEWEST_DOUBTFUL_DOTS = 10

_STATE_IT = "State the decimal mark with --set read.decimal=comma or point."
DOUBTFUL_COMMA = f"where the comma may mark decimals or thousands. {_STATE_IT}"


def comparable(numbers: ArrayLike) -> NDArray[np.float64]:
    """Rounded so that a number equals its float32 copy. The order is kept.

    Tiny numbers and those past 2^24 stay exact, since float32 would merge their neighbours.
    """
    exact = np.asarray(numbers, np.float64)
    fits = (np.abs(exact) >= np.finfo(np.float32).tiny) & (np.abs(exact) <= 2.0**24)
    return np.where(fits, np.where(fits, exact, 0).astype(np.float32), exact)


def parse_numbers(values: pl.Series, comma: Comma | None = None) -> tuple[pl.Series, pl.Series]:
    """The column as floats, and which rows hold no number. Without `comma`, 1,234 is refused."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).fill_nan(None), pl.repeat(False, len(values), eager=True)
    if values.dtype == pl.String and comma != "decimals after dots":
        numbers = values.cast(pl.Float64, strict=False)
        if numbers.null_count() == values.null_count():
            return numbers.fill_nan(None), pl.repeat(False, len(values), eager=True)
    text = _number_text(values)
    if text.str.contains(r",|\.\d{3}(\.|$)").any():
        decimals, thousands = text.str.contains(_DECIMAL_COMMA), text.str.contains(_THOUSANDS_COMMA)
        decimals, thousands = (
            decimals & (~thousands | (comma not in (None, "thousands"))),
            thousands & (~decimals | (comma is not None)),
        )
        are_grouped = text.str.contains(r"\..*\.") | (comma == "decimals after dots")
        decimals |= text.str.contains(_THOUSANDS_DOT) & are_grouped
        with_point = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        ungrouped = text.str.replace_all(",", "", literal=True).zip_with(thousands, text)
        text = with_point.zip_with(decimals, ungrouped)
    numbers = text.cast(pl.Float64, strict=False)
    return numbers.fill_nan(None), numbers.is_null() & text.is_not_null()


def _number_text(values: pl.Series) -> pl.Series:
    text = as_text(values, MISSING_NUMBER).str.replace("\u2212", "-", literal=True)
    gapped = text.str.contains(_THOUSANDS_GAP)
    return text.str.replace_all(r"[\s'\u2019]", "").zip_with(gapped, text) if gapped.any() else text


def have_doubtful_commas(values: pl.Series) -> pl.Series:
    text = _number_text(values)
    return text.str.contains(_DECIMAL_COMMA) & text.str.contains(_THOUSANDS_COMMA)


def refuse_doubtful_dots(values: pl.Series) -> None:
    """Refuse a column such as 284, 1.747 and 2.030, whose dots all stand where thousands would.

    A writer of fractions that left the dot out of 284 would also have written 2.03.
    """
    if values.dtype != pl.String or not values.str.contains(".", literal=True).any():
        return
    # The first rows clear nearly every column.
    for part in (values.head(100), values):
        text = _number_text(part)
        grouped, small = text.str.contains(_THOUSANDS_DOT), text.str.contains(r"^[-+]?\d{1,3}$")
        if not (grouped | small).all():
            return
    if grouped.sum() >= _FEWEST_DOUBTFUL_DOTS and (small & (text != "0")).any():
        problem = f"where the dot may mark decimals or thousands. {_STATE_IT}"
        reject(values, grouped, problem, skippable=False)


def contradict(values: pl.Series, comma: Comma | None) -> bool:
    """Whether the values use another decimal mark than `comma`, so that some would be misread."""
    if values.dtype != pl.String or not (comma or values.str.contains(",", literal=True).any()):
        return False
    # 1.234 and 1,234, each with the use that would make it another number than it is read as.
    by_dot: Comma = "thousands" if comma == "decimals after dots" else "decimals"
    by_comma: Comma = "decimals" if comma == "thousands" else "thousands"
    marks = values.str.extract(r"^\s*[-+]?[1-9]\d{0,2}([.,])\d{3}\s*$").unique().drop_nulls()
    others = {by_dot if mark == "." else by_comma for mark in marks if comma or mark == "."}
    return bool(others and others & _uses_shown(_number_text(values)))


def comma_use(values: pl.Series, usual: Comma | None = None) -> Comma | None:
    """What the commas in a column of numbers mark. `usual` settles it where both would fit."""
    usual = "decimals" if usual == "decimals after dots" else usual
    marks = r"\d,\d|\d\.\d+\.\d" if usual != "decimals" else r"\d[.,]\d"
    if values.dtype != pl.String or not values.str.contains(marks).any():
        return None
    text = _number_text(values)
    shown = _uses_shown(text)
    shown = {usual} if usual and len(shown) != 1 else shown
    thousands = text.str.contains(_THOUSANDS_COMMA)
    if len(shown) != 1 and 2 * text.str.contains(_NUMBER_LIKE).sum() > text.count():
        reject(text, have_doubtful_commas(text), DOUBTFUL_COMMA, skippable=False)
    if shown == {"decimals"}:
        return "decimals after dots" if text.str.contains(r"\d\.\d").any() else "decimals"
    return "decimals" if "decimals" in shown else "thousands" if thousands.any() else None


def usual_comma(columns: Iterable[pl.Series]) -> Comma | None:
    """What a comma marks in a file, if its columns of numbers show that and agree."""
    heads = [values.head(1000) for values in columns if values.dtype == pl.String]
    if not any(head.str.contains(",", literal=True).any() for head in heads):
        return None
    numbers = (text for text in map(_number_text, heads) if text.str.contains(_NUMBER_LIKE).all())
    shown = {use for text in numbers for use in _uses_shown(text)}
    return shown.pop() if len(shown) == 1 else None


def _uses_shown(text: pl.Series) -> set[Comma]:
    """1,5 and 1.234.567 show that a comma marks decimals; 1.5 and 1,234,567 that it does not."""
    text = text.filter(text.str.contains(r"[.,]"))
    if text.is_empty():
        return set()
    decimals = text.str.contains(_DECIMAL_COMMA) | text.str.contains(_THOUSANDS_DOT)
    thousands = text.str.contains(_THOUSANDS_COMMA) | text.str.contains(r"^[-+]?\d*\.\d+$")
    uses: dict[Comma, pl.Series] = {
        "decimals": decimals & ~thousands,
        "thousands": thousands & ~decimals,
    }
    return {use for use, rows in uses.items() if rows.any()}
