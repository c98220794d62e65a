"""Finding a label that counts clicks out of a number of impressions."""

from dataclasses import replace

import polars as pl

from reclick.data.infer import roles
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.numbers import parse_numbers
from reclick.data.schema import names
from reclick.data.schema.roles import Column, ColumnSettings
from reclick.errors import InputError


def with_counts(log: Chunk, settings: ColumnSettings) -> tuple[Chunk, ColumnSettings]:
    """If its rows are counts, `log` with their two columns as hints."""
    if settings.threshold is not None and settings.impressions is None:
        return log, settings
    stated = roles.stated_in(log, settings)
    free = [name for name in log.frame.columns if stated.get(name) in (None, "label", "weight")]
    labels = [name for name in free if stated.get(name) == "label"]
    labels = labels or [h.name for h in log.hinted.values() if h.role == "label"]
    labels = labels or names.named_for("label", free)[:1] or list(filter(names.says_clicks, free))
    if settings.impressions is not None:
        total, why = log.require(settings.impressions, "given as the impressions"), roles.STATED
        label = next((name for name in labels if name != total), None)
        if label is None or settings.threshold is not None:
            raise InputError(
                "columns.impressions needs a column that counts clicks. Name it with --label, "
                "and give no columns.threshold."
            )
    else:
        totals = [name for name in free if names.says_showing(name) or names.says_view(name)]
        pairs = ((a, b) for a in labels for b in totals if _count_part_of(log, a, b))
        if (pair := next(pairs, None)) is None:
            return log, settings
        (label, total), why = pair, "its name"
    if settings.weight is not None and log.find(settings.weight) != total:
        raise InputError(
            f"Each row counts {label!r} out of {total!r}, which is its weight. Drop --weight."
        )
    hints = (
        Column(name=label, role="label", reason=f"it counts clicks out of {total}", out_of=total),
        Column(name=total, role="weight", reason=f"{why}; it counts the row's impressions"),
    )
    kept = (hint for hint in log.hints if hint.role not in ("label", "weight"))
    own = settings.model_copy(update={"label": None, "weight": None})
    return replace(log, hints=(*kept, *hints)), own


def _count_part_of(log: Chunk, name: str, total: str) -> bool:
    columns = log.frame[name], log.frame[total]
    if name == total or not all(c.dtype.is_numeric() or c.dtype == pl.String for c in columns):
        return False
    part, whole = (parse_numbers(each, "thousands")[0] for each in columns)
    fits = (part % 1 == 0) & (whole % 1 == 0) & (part >= 0) & (part <= whole)
    # A few stray values in a 0/1 label are broken rows, and a few odd counts are still counts.
    return fits.sum() >= 0.99 * len(fits) and (fits & (part > 1)).sum() > 0.001 * len(fits)
