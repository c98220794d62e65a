"""Finding a label that counts clicks out of a number of impressions."""

import re
import shlex
from dataclasses import replace

import polars as pl

from reclick.data.infer import roles
from reclick.data.infer.joins import is_fixed_by
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.numbers import parse_numbers
from reclick.data.schema import names
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import ENTITIES, Column, ColumnSettings, Role
from reclick.errors import InputError

_FEWEST_TO_TELL = 30
_OF_CLICKS = r"(total|num|n|ad|link|all|metrics)*(clicks?|clk)(count|cnt|num|total|all)?"


def with_counts(
    log: Chunk, settings: ColumnSettings, notices: Notices
) -> tuple[Chunk, ColumnSettings]:
    """If its rows are counts, `log` with their two columns as hints."""
    if settings.threshold is not None and settings.impressions is None:
        return log, settings
    stated = roles.stated_in(log, settings)
    free = [name for name in log.frame.columns if stated.get(name) in (None, "label", "weight")]
    labels = [name for name in free if stated.get(name) == "label"]
    labels = labels or [h.name for h in log.hinted.values() if h.role == "label"]
    labels = labels or names.named_for("label", free)[:1]
    guesses = [name for name in free if re.fullmatch(_OF_CLICKS, names.plain(name))]
    if settings.impressions is not None:
        total, why = log.require(settings.impressions, "given as the impressions"), roles.STATED
        label = next((name for name in labels or guesses if name != total), None)
        if label is None or settings.threshold is not None:
            raise InputError(
                "columns.impressions needs a column that counts clicks. Name it with --label, "
                "and give no columns.threshold."
            )
    else:
        guesses = [name for name in guesses if not labels and _is_an_outcome(log, name, stated)]
        totals = [name for name in free if names.says_showing(name) or names.says_view(name)]
        pairs = (
            (a, b) for a in labels or guesses for b in totals if _are_counts(log, a, b, notices)
        )
        if (pair := next(pairs, None)) is None:
            return log, settings
        (label, total), why = pair, "its name"
    if settings.weight is not None and log.find(settings.weight) != total:
        raise InputError(
            f"Each row counts {label!r} out of {total!r}, which is its weight. Drop --weight."
        )
    notices.note(f"Each row counts {label} out of {total}, and stands for a row for each of those.")
    results = [
        n for n in log.frame.columns if n not in (label, total) and _results_from(log, n, label)
    ]
    hints = (
        Column(name=label, role="label", reason=f"it counts clicks out of {total}", out_of=total),
        Column(name=total, role="weight", reason=f"{why}; it counts the row's impressions"),
        *(Column(name=n, role="ignored", reason=f"it results from the {label}") for n in results),
    )
    kept = (hint for hint in log.hints if hint.role not in ("label", "weight"))
    own = settings.model_copy(update={"label": None, "weight": None})
    return replace(log, hints=(*kept, *hints)), own


def _is_an_outcome(log: Chunk, name: str, stated: dict[str, Role]) -> bool:
    """Beside a rating, or where they are fixed for each item or user, clicks are a feature."""
    if any(names.says_rating(each) and each not in stated for each in log.frame.columns):
        return False
    keys = (
        c.name for c in roles.single_roles(log, stated, ENTITIES).values() if c.role in ENTITIES
    )
    return not any(is_fixed_by(log.frame[key], log.frame[name]) for key in keys)


def _are_counts(log: Chunk, name: str, total: str, notices: Notices) -> bool:
    part, whole = _numbers(log, name), _numbers(log, total)
    if name == total or part is None or whole is None:
        return False
    fits = (part % 1 == 0) & (whole % 1 == 0) & (part >= 0) & (part <= whole)
    if fits.sum() < 0.99 * len(fits) or not (whole > 1).any():
        return False
    several = (fits & (part > 1)).sum()
    if not names.says_showing(total):
        # A few stray values in a 0/1 label are broken rows.
        return several > 0.001 * len(fits)
    if several or "clicks" in names.words(name):
        return True
    notices.warn(
        f"Each row is read as one impression, and {total!r} as a feature. If {name!r} counts the "
        f"clicks out of those, pass --set {shlex.quote(f'columns.impressions={total}')}."
    )
    return False


def _results_from(log: Chunk, name: str, label: str) -> bool:
    """As a report's click rate, cost and conversions do: by name, or by being 0 without a click."""
    if names.says_id(name):
        return False
    if names.says_result(name):
        return True
    values, clicks = _numbers(log, name), _numbers(log, label)
    if values is None or clicks is None:
        return False
    is_set, is_clicked = (each.fill_null(0) != 0 for each in (values, clicks))
    rows = is_set.sum(), (~is_clicked).sum()
    return min(rows) >= _FEWEST_TO_TELL and not (is_set & ~is_clicked).any()


def _numbers(log: Chunk, name: str) -> pl.Series | None:
    values = log.frame[name]
    is_plain = values.dtype.is_numeric() or values.dtype == pl.String
    return parse_numbers(values, "thousands")[0] if is_plain else None
