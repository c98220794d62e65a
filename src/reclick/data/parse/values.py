"""Reading one column as IDs, numbers, labels or weights, however it was stored."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.parse.cells import DOUBTFUL, MISSING, are_plain_numbers, as_text, reject
from reclick.data.parse.chunk import stack
from reclick.data.parse.numbers import DOUBTFUL_COMMA, have_doubtful_commas, parse_numbers
from reclick.data.parse.spellings import decoded
from reclick.data.schema.event_kinds import EventKinds
from reclick.data.schema.roles import Comma

_BOOLEANS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
_LABEL_WORDS = {
    **dict.fromkeys(("true", "yes", "t", "y", "wahr", "vrai", "verdadero"), "1"),
    **dict.fromkeys(("false", "no", "f", "n", "falsch", "faux", "falso"), "0"),
}
_GUEST = r"(?i)^(0|-1|-?999+|[0-]{8,}|\(?(anon|anonymous|guest|unknown|undefined|not.set)\)?)$"
_FEWEST_GUESTS, _FEWEST_USERS, _TIMES_A_REAL_USER, _MOST_WORDS = 20, 20, 5, 5
_GROUPED_ID = r"^[1-9]\d{0,2}((,\d{3})+|([\s'\u2019]\d{3})+|(\.\d{3}){2,})(\.0+)?$"


def as_ids(values: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """64-bit integers if all are, else text. 7, "7" and 7.0 are one ID; "007" is another."""
    ids = _as_ids(values, missing)
    if missing and ids.dtype != pl.String and (codes := whole_numbers_in(missing)):
        return ids.set(ids.is_in(codes).fill_null(False), None)
    return ids


def whole_numbers_in(words: Sequence[str]) -> list[int]:
    return [int(word) for word in words if re.fullmatch(r"0|-?[1-9]\d{0,17}", word)]


def _as_ids(values: pl.Series, missing: Sequence[str]) -> pl.Series:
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
    if values.dtype == pl.String and (plain := _plain_integers(values)) is not None:
        return plain
    text = as_text(values, [*MISSING, *missing])
    if text.str.contains(r"[^0-9A-Za-z_-]").any():
        grouped = text.str.contains(_GROUPED_ID).fill_null(False)
        text = text.str.replace(r"^(-?\d+)(\.0+|,00?)$", "${1}")
        if grouped.any():
            text = (
                text.str.replace(r"\.00?$", "").str.replace_all(r"\D", "").zip_with(grouped, text)
            )
        text = text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    if text.is_in(list(_BOOLEANS)).any():
        text = text.replace(_BOOLEANS)
    plain = _plain_integers(text)
    return text if plain is None else plain


def _plain_integers(text: pl.Series) -> pl.Series | None:
    """The values as integers, if each is written the one way that an integer prints."""
    for part in (text.head(16), text):
        whole = part.cast(pl.Int64, strict=False)
        if whole.null_count() != part.null_count():
            return None
    # A sign or a leading zero sorts before "1".
    odd = text < "1"
    return whole if (whole.filter(odd).cast(pl.String) == text.filter(odd)).all() else None


def words_for_missing(values: pl.Series) -> tuple[str, ...]:
    """The words such as NA and None that mean a missing ID here, judged by the other values."""
    if values.dtype != pl.String or are_plain_numbers(values):
        return ()
    if not values.str.strip_chars().is_in(DOUBTFUL).any():
        return ()
    text = as_text(values.unique()).drop_nulls()
    is_doubtful = text.is_in(DOUBTFUL)
    found, others = text.filter(is_doubtful), text.filter(~is_doubtful)
    if not others.str.contains(r"^-?[\d.,]+$").all():
        are_codes = others.str.contains(r"^[A-Z]{2}$").any()
        found = found.clear() if are_codes else found.filter(found == "NA")
    return tuple(found.unique().sort())


def words_for_guests(users: pl.Series) -> tuple[str, ...]:
    """A placeholder such as 0 or `anonymous`, if it has far more rows than any real user."""
    if users.dtype.is_float() or users.n_unique() < _FEWEST_USERS:
        return ()
    counts = as_text(users).drop_nulls().alias("id").value_counts(sort=True).head(_MOST_WORDS + 1)
    are_words = counts["id"].str.contains(_GUEST)
    real = counts["count"].filter(~are_words)
    least = max(_TIMES_A_REAL_USER * (real[0] if len(real) else len(users)), _FEWEST_GUESTS)
    return tuple(counts["id"].filter(are_words & (counts["count"] >= least)).sort())


def distinct(*parts: pl.Series) -> pl.Series:
    """The IDs that occur in any part, sorted."""
    return as_ids(stack([part.drop_nulls().unique() for part in parts])).unique().sort()


def codes(ids: pl.Series) -> NDArray[np.int64]:
    """A small integer for each distinct value, in sorted order, and -1 for null."""
    ranks = ids.rank("dense")
    return (ranks.fill_null(0) if ranks.has_nulls() else ranks).to_numpy().astype(np.int64) - 1


def as_numbers(values: pl.Series, comma: Comma | None = None) -> pl.Series:
    numbers, bad = parse_numbers(values, comma)
    if bad.any():
        reject(values, bad & have_doubtful_commas(values), DOUBTFUL_COMMA)
    reject(
        values,
        bad,
        "which is not a number. Mend it, or train with this column under columns.category.",
    )
    return numbers


def as_weights(values: pl.Series, comma: Comma | None = None) -> pl.Series:
    weights, _ = parse_numbers(values, comma)
    usable = (weights.is_finite() & (weights >= 0)).fill_null(False)
    reject(
        values, ~usable, "but a weight must be a number, 0 or more. Mend it, or ignore the column."
    )
    return weights


def label_numbers(values: pl.Series) -> pl.Series:
    """With 1 for true or yes, and 0 for false or no."""
    if values.dtype == pl.String and values.is_in(["0", "1"]).all(ignore_nulls=False):
        return (values == "1").cast(pl.Float64)
    if not values.dtype.is_numeric():
        values = as_text(values).str.to_lowercase().replace(_LABEL_WORDS)
    return parse_numbers(values)[0]


def gaps_in(labels: pl.Series) -> pl.Series:
    return (labels.fill_nan(None) if labels.dtype.is_float() else as_text(labels)).is_null()


def as_labels(values: pl.Series) -> pl.Series:
    """0 or 1, from 0/1, -1/+1, true/false or yes/no."""
    numbers = label_numbers(values)
    reject(
        values,
        ~numbers.is_in([-1.0, 0.0, 1.0]).fill_null(False),
        "but a label must be 0/1, -1/+1, true/false or yes/no. "
        "Mend the row or name another column with --label. For ratings or amounts, pass "
        "--set columns.threshold=N, or use --loss mse or ziln.",
    )
    return (numbers == 1).cast(pl.Int8)


def as_real_labels(values: pl.Series, comma: Comma | None = None) -> pl.Series:
    labels, _ = parse_numbers(values, comma)
    usable = (labels.abs() < 1e30).fill_null(False)
    reject(values, ~usable, "but a label must be a finite number. Mend or remove the row.")
    return labels


def as_counts(values: pl.Series) -> pl.Series:
    """Whole numbers, so a comma or a dot before three digits can only group them."""
    counts, _ = parse_numbers(as_ids(values) if values.dtype == pl.String else values, "thousands")
    if values.dtype == pl.String:
        grouped = values.str.extract(r"^\s*([1-9]\d{0,2}\.\d{3})\s*$").str.replace(r"\.", "")
        counts = grouped.cast(pl.Float64).fill_null(counts)
    usable = ((counts >= 0) & (counts % 1 == 0)).fill_null(False)
    reject(values, ~usable, "but a count must be a whole number, 0 or more. Mend the row.")
    return counts


def as_kinds(values: pl.Series) -> pl.Series:
    return as_ids(decoded(values)).cast(pl.String).str.to_lowercase()


def as_kind_labels(values: pl.Series, kinds: EventKinds) -> pl.Series:
    found = as_kinds(values)
    reject(values, found.is_null(), "but each row needs its kind of event. Mend or remove the row.")
    return found.replace_strict(kinds.labels, default=kinds.unknown, return_dtype=pl.Int8)
