"""Telling a column's kind from its values: category, number, list, vector, text or useless."""

import re

import numpy as np
import polars as pl

from reclick.data.infer.texts import as_free_text
from reclick.data.parse import clocks, lists, times
from reclick.data.parse.cells import (
    MISSING_NUMBER,
    BadValueError,
    are_plain_numbers,
    as_text,
    reject,
)
from reclick.data.parse.numbers import comma_use, parse_numbers
from reclick.data.parse.values import as_ids, words_for_guests, words_for_missing
from reclick.data.schema import names
from reclick.data.schema.roles import KINDS, Column, Comma, Role

ROW_NUMBER, ROW_ID = "it counts the rows", "nearly every row has a value of its own"

_OTHER_TIME = "a time, but not the row's own"
_ROWS_TO_JUDGE = 50
_FEWEST_ROW_NUMBERS = 20
_FEW_VALUES = 32
_MOST_STEPS = 128
"""The most values of a scale that ends in a range: enough for ages up to 90+."""
_LIST_ROWS_EXAMINED = 20_000


def kind_of(
    values: pl.Series, stated: Role | None, hint: Column | None, usual: Comma | None
) -> Column:
    """What the user states comes first, then what the format knows, then what the values show."""
    if hint is not None and (
        hint.role not in (*KINDS, "ignored") or stated not in (None, hint.role)
    ):
        hint = None
    role = stated or (hint.role if hint else None)
    is_empty = values.null_count() == len(values) and not (hint and hint.history_of)
    if role is None or (is_empty and stated is None and role != "ignored"):
        return _infer_kind(values, usual)
    if role not in ("list", "vector"):
        return hint or Column(name=values.name, role=role, reason="")
    # A format's list of numbers is a vector only if the rows agree on its length.
    sure = None if role == "vector" and stated is None else role
    column = infer_list(values, sure, hint.separator if hint else None)
    if hint is not None and hint.history_of:
        return hint.model_copy(update={"separator": column.separator})
    return column


def _infer_kind(values: pl.Series, usual: Comma | None) -> Column:
    def column(role: Role, reason: str) -> Column:
        return Column(name=values.name, role=role, reason=reason)

    if values.null_count() == len(values):
        return column("ignored", "it is empty")
    if names.says_truth(values.name):
        return column("ignored", "its name says that it is the answer")
    if names.says_propensity(values.name):
        return column("ignored", "the logging policy's chance, which a new row does not have")
    if names.says_no_click(values.name):
        return column("ignored", "its name says that it is the label, inverted")
    if times.are_packed_days(values):
        return column("ignored", _OTHER_TIME)
    if are_plain_numbers(values) and values.n_unique() > 1:
        return column(*_scalar_kind(values, usual))
    if clocks.are_clocks(values) and values.n_unique() > _FEW_VALUES:
        return column("ignored", "a time of day; columns.clock would add it to a date")
    if (values.dtype.is_temporal() and values.dtype != pl.Duration) or times.are_dates(values):
        return column("ignored", _OTHER_TIME)
    if values.dtype in (pl.Struct, pl.Object):
        return column("ignored", "it holds records")
    if values.dtype == pl.String and _are_nested_as_text(values):
        return column("ignored", "it holds nested lists or records")
    if lists.is_list(values) and values.head(0).explode().dtype.is_temporal():
        return column("ignored", "it holds lists of times")
    is_list = lists.is_list(values) or _is_list_text(values)
    # A title may have a bar or a semicolon in it.
    may_be_text = not is_list or (names.says_text(values.name) and not names.says_list(values.name))
    if may_be_text and (text := as_free_text(values)):
        return text
    if is_list:
        try:
            return infer_list(values)
        except BadValueError:
            if values.head(0).explode().dtype.is_nested():
                return column("ignored", "it holds nested lists or records")
            raise
    if values.n_unique() == 1:
        return column("ignored", "it has one value")
    return column(*_scalar_kind(values, usual))


def with_spelling(column: Column, values: pl.Series, usual: Comma | None) -> Column:
    """Training settles what a comma or an NA means, since a few rows to score may not show it."""
    if column.role in ("number", "weight"):
        return column.model_copy(update={"comma": comma_use(values, usual)})
    if column.role in ("user", "item", "group", "position", "category"):
        guests = words_for_guests(values) if column.role == "user" else ()
        return column.model_copy(update={"missing": (*words_for_missing(values), *guests)})
    return column


def infer_list(
    values: pl.Series, stated: Role | None = None, separator: str | None = None
) -> Column:
    """A list of IDs or a vector; `stated` settles which."""
    if not (separator or lists.is_list(values) or lists.is_bracketed(text := as_text(values))):
        separator = lists.find_separator(text, lists.CLEAR_SEPARATORS + lists.WEAK_SEPARATORS)
    values = values.drop_nulls().head(_LIST_ROWS_EXAMINED) if values.dtype == pl.String else values
    parsed = lists.as_lists(values, separator)
    parsed = parsed.filter(lists.lengths(parsed) > 0).head(_LIST_ROWS_EXAMINED)
    sizes = lists.lengths(parsed).to_numpy()

    def column(role: Role, reason: str, width: int = 0) -> Column:
        return Column(name=values.name, role=role, reason=reason, separator=separator, width=width)

    if not len(sizes):
        return column(
            "list" if names.says_history(values.name) else "ignored", "every list is empty"
        )
    numbers, bad = parse_numbers(lists.flatten(parsed)[0].cast(pl.String).str.replace(",", "x"))
    has_fractions = not bad.any() and bool((numbers != numbers.floor()).any())
    if stated == "vector" or (stated is None and has_fractions and sizes.min() == sizes.max()):
        return column("vector", f"{sizes[0]} numbers in each row", int(sizes[0]))
    if stated is None and has_fractions:
        return column("ignored", "lists of fractions, of differing lengths")
    return column("list", f"lists of {sizes.mean():.1f} values on average")


def _are_nested_as_text(values: pl.Series) -> bool:
    text = values.drop_nulls().head(1000)
    nested = text.str.contains(r"""^(\{(["'].*)?\}|\[\s*[\[{].*\])$""")
    return bool(nested.any() and (nested | (text == "[]")).all())


def _is_list_text(values: pl.Series) -> bool:
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    text = as_text(values.drop_nulls().head(_LIST_ROWS_EXAMINED)).drop_nulls()
    if lists.is_bracketed(text) or lists.find_separator(text, lists.CLEAR_SEPARATORS, 0.05):
        return True
    if names.says_list(values.name) and not names.says_number(values.name):
        all_marks = lists.CLEAR_SEPARATORS + lists.WEAK_SEPARATORS
        return lists.find_separator(as_text(values), all_marks) is not None
    return False


def _scalar_kind(values: pl.Series, usual: Comma | None) -> tuple[Role, str]:
    if values.dtype == pl.Boolean:
        return "category", "true or false"
    if names.says_index(values.name) and values.cast(pl.String).str.contains(r"^\d+$").all():
        return "ignored", ROW_NUMBER
    if names.says_row_id(values.name) and values.n_unique() == len(values):
        return "ignored", ROW_ID
    if names.says_id(values.name) and (
        names.says_visitor(values.name) or not _has_decimals(values)
    ):
        what = "an ID" if names.says_key(values.name) else "a category"
        return _category_unless_unique(values, f"its name says that it is {what}")
    if values.dtype == pl.String and _are_hashes(values):
        return _category_unless_unique(values, "hexadecimal")
    numbers, bad = parse_numbers(values, comma_use(values, usual))
    has_fractions = bool((numbers != numbers.floor()).any())
    if bad.any():
        if values.n_unique() <= _MOST_STEPS and _are_ranges(values.filter(bad)):
            return _category_unless_unique(values, f"ranges such as {values.filter(bad)[0]}")
        mostly_numbers = numbers.count() > 9 * bad.sum()
        if mostly_numbers and (has_fractions or names.says_number(values.name)):
            reject(
                values,
                bad,
                "but most of the column is numbers. Mend the value, or list the column under "
                "columns.category or --ignore.",
            )
        if _are_quantities_as_text(values):
            reject(
                values,
                bad,
                "a number with a unit or with its digits grouped. Write numbers like 1234.5, or "
                "list the column under columns.category or --ignore.",
            )
        return _category_unless_unique(values, "text")
    if numbers.null_count() == len(numbers):
        return "ignored", "it is empty"
    if values.dtype == pl.Duration:
        return "number", "lengths of time"
    if has_fractions:
        return "number", "it has fractions"
    if values.dtype == pl.String and values.str.contains(r"^\s*0\d").any():
        return _category_unless_unique(values, "digits with leading zeros")
    if _are_row_numbers(numbers):
        return "ignored", ROW_NUMBER
    if names.says_number(values.name):
        return "number", "its name says that it is a quantity"
    return _whole_number_kind(values, numbers.drop_nulls())


def _are_hashes(values: pl.Series) -> bool:
    """Hexadecimal of one length, even if each is like 12e45678 and would pass for a number."""
    text = values.drop_nulls().head(_LIST_ROWS_EXAMINED)
    if not len(text) or not re.fullmatch(r"[0-9a-fA-F]{6,}", text[0]):
        return False
    are_hex = text.str.contains(r"^[0-9a-fA-F]{6,}$").all() and text.str.contains("[a-fA-F]").any()
    return bool(are_hex) and text.str.len_bytes().n_unique() == 1


def _has_decimals(values: pl.Series) -> bool:
    """Whether most values are like 0.25, which no ID is, whatever `ctr_by_category` ends in."""
    text = as_text(values.drop_nulls().head(1000))
    decimals = text.str.contains(r"^-?(\d+\.\d*[1-9]\d*|0,\d+|\d+,(\d\d?|\d{4,}))$")
    return 2 * decimals.sum() > len(text)


def _are_ranges(values: pl.Series) -> bool:
    """Whether each is like 5+, <18, 3-4 or 10 or more, as the steps of a scale are."""
    number = r"\d+([.,]\d+)?"
    bounded = rf"([<>]=?|[≤≥]|under|over|less than|more than|up to)\s*{number}"
    open_ended = rf"{number}\s*(\+|plus|(or|and) (more|over|above|up|less|fewer|under))"
    between = rf"{number}\s*(-|\u{{2013}}|to)\s*{number}"
    return bool(as_text(values).str.contains(rf"(?i)^({bounded}|{open_ended}|{between})$").all())


def _are_quantities_as_text(values: pl.Series) -> bool:
    """Whether a column looks like $3.50, 12.5%, 8 kg or 1 234,5 throughout."""
    text = as_text(values, MISSING_NUMBER).drop_nulls()
    quantity = r"^[-+(\u{2212}]?[$€£¥]?\s?[-+]?\d[\d\s']*([.,]\d+){0,2}\s?[$€£¥%)]?$"
    if not _without_unit(text).str.contains(quantity).all():
        return False
    # A few tiers, like 64 GB, and a few versions, like 14.2.1, are good categories.
    has_amounts = text.str.contains(r"\d[.,]\d") & text.str.contains(r"[\p{L}$€£¥%]")
    return text.n_unique() > _FEW_VALUES or bool(has_amounts.any())


def _without_unit(text: pl.Series) -> pl.Series:
    """Cuts the one word that values share. In u17 or 17a it may be part of an ID, and stays."""
    word, is_named = r"\p{L}[\p{L}/]{0,7}", names.says_number(text.name)
    unit = rf"\s?{word}$|^{word}\s" if is_named else rf"\s{word}$"
    found = text.str.extract(unit, 0).drop_nulls().str.strip_chars()
    return text.str.replace(unit, "") if found.n_unique() == 1 else text


def _whole_number_kind(values: pl.Series, numbers: pl.Series) -> tuple[Role, str]:
    distinct, finite = numbers.n_unique(), numbers.filter(numbers.is_finite()).to_numpy()
    if len(numbers) >= _ROWS_TO_JUDGE and _count_up(finite):
        return "ignored", ROW_NUMBER
    if len(finite) < len(numbers) or (finite < -1).any():
        return "number", "whole numbers, some negative or infinite"
    if finite.max() > 2.0**53:
        return _category_unless_unique(values, "whole numbers too long for quantities")
    span = finite.max() - finite.min() + 1
    # Counts crowd near zero and thin out; codes fill their range, or repeat all over it.
    has_tail = finite.mean() - finite.min() < span / 8 and distinct < 0.8 * span
    if has_tail and (distinct > _FEW_VALUES or np.isin(range(1, 8), finite).all()):
        return "number", "whole numbers with a long tail, like counts"
    if distinct <= _FEW_VALUES:
        return "category", f"{distinct:,} whole numbers"
    if distinct > len(numbers) / 3 and not _repeat_like_codes(finite):
        return "number", "whole numbers that seldom repeat"
    return "category", f"{distinct:,} whole numbers that repeat, like IDs"


def _are_row_numbers(numbers: pl.Series) -> bool:
    """Whether each number from 0 or 1 up is there once, in whatever order."""
    if len(numbers) < _FEWEST_ROW_NUMBERS or numbers.has_nulls() or numbers.min() not in (0, 1):
        return False
    return bool(numbers.n_unique() == len(numbers) == np.ptp(numbers.to_numpy()) + 1)


def _count_up(numbers: np.ndarray) -> bool:
    """Whether most steps are 1. Not all are: a sample has gaps, and each file may start anew."""
    steps = (np.diff(numbers) == 1).sum()
    return bool(steps >= 0.95 * len(numbers) > 0 and np.ptp(numbers) >= _ROWS_TO_JUDGE - 1)


def _repeat_like_codes(numbers: np.ndarray) -> bool:
    """Codes repeat but are seldom one apart. Quantities are both, unless they are round."""
    steps = np.diff(np.sort(numbers))
    are_round = np.isin(numbers % 10, (0, 5, 9)).mean() > 0.6
    return bool((steps == 0).sum() >= 5 + 10 * (steps == 1).sum()) and not are_round


def _category_unless_unique(values: pl.Series, reason: str) -> tuple[Role, str]:
    present = (values.drop_nans() if values.dtype.is_float() else as_ids(values)).drop_nulls()
    distinct = present.n_unique()
    if not distinct:
        return "ignored", "it is empty"
    if len(present) >= _ROWS_TO_JUDGE and distinct >= 0.99 * len(present):
        return "ignored", ROW_ID
    return "category", f"{reason}; {distinct:,} values"
