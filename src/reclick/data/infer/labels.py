"""Settling what is to be learned: a click, a rating over a threshold, a value, or mere events."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from reclick.data.infer.joins import follows_from
from reclick.data.parse.cells import BadValueError, as_text, reject
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.numbers import comma_use
from reclick.data.parse.typed import conform, locating
from reclick.data.parse.values import as_labels, as_real_labels, label_numbers
from reclick.data.schema import names
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Column, Entity
from reclick.errors import InputError, suggest

_THRESHOLDS = {5: 4, 10: 7, 100: 70}
"""The lowest positive rating, by the top of the scale."""


def find_rating(log: Chunk, free: Sequence[str], keys: Mapping[Entity, str]) -> Column | None:
    """Find a rating to learn. One that the user or item determines is an average, and is not it."""
    likely = [n for n in free if names.may_say_rating(n) and _fill_a_scale(log.frame[n])]
    if likely and any(has_two_classes(log.frame[name]) for name in free):
        likely = []
    for name in dict.fromkeys((*filter(names.says_rating, free), *likely)):
        values = log.frame[name]
        if not any(follows_from(log.frame[key], values) for key in keys.values()):
            return Column(name=name, role="label", reason="its name")
    return None


def _fill_a_scale(values: pl.Series) -> bool:
    """Whether every row has whole or half points. An average such as 4.37 has neither."""
    if not (values.dtype.is_numeric() or values.dtype == pl.String):
        return False
    text = as_text(values).str.replace(",", ".", literal=True)
    points = text.cast(pl.Float64, strict=False)
    are_steps = (points * 2 % 1 == 0) & (points.abs() <= max(_THRESHOLDS))
    return bool(are_steps.all(ignore_nulls=False)) and points.n_unique() > 2


def warn_of_unrated(log: Chunk, label: Column, can_be_events: bool, notices: Notices) -> None:
    """Exports write "not rated" as a number below the scale, which would pass for a dislike."""
    if not names.may_say_rating(label.name) or (label.threshold is None and not label.real):
        return
    with locating(log, label.name):
        ratings = as_real_labels(log.frame[label.name], label.comma).to_numpy()
    points, counts = np.unique(ratings, return_counts=True)
    if len(points) < 4 or points[1] < 0:
        return
    # A scale may begin at 0, but few people then give it.
    if points[0] < 0 or (points[0] == 0 and counts[0] > 2 * counts[1:3].max()):
        events = f", or count every row as an event with --ignore {label.name}"
        notices.warn(
            f"Column {label.name!r} is {points[0]:g} in {counts[0]:,} of the {len(log):,} rows "
            f"examined, and otherwise runs from {points[1]:g} to {points[-1]:g}. Those rows count "
            f'as the worst rating. If {points[0]:g} means "not rated", remove them'
            f"{events * (can_be_events and not label.real)}."
        )


def as_value(log: Chunk, label: Column | None) -> Column:
    if label is None:
        raise InputError(
            f"{log.name} has no column that is named like a label, and this loss learns "
            f"a value. Name it with --label. {suggest('', log.frame.columns)}"
        )
    label = _with_comma(log, label).model_copy(update={"real": True})
    if (labels := conform(log, [label]).to_series()).n_unique() == 1:
        raise InputError(
            f"Column {label.name!r} of {log.name} is {labels[0]:g} in every row. "
            "Name another column with --label."
        )
    return label


def as_click(
    log: Chunk, label: Column, threshold: float | None, can_be_events: bool, notices: Notices
) -> tuple[Column, bool]:
    """The label, and whether it marks events: all its rows are positive."""
    values = log.frame[label.name]
    if threshold is not None or (names.may_say_rating(label.name) and not _is_binary(values)):
        label = _with_threshold(log, _with_comma(log, label), threshold)
        events = f", or count every row with --ignore {label.name}" * can_be_events
        notices.note(
            f"A {label.name} of {label.threshold:g} or more is a positive, and any other a "
            f"negative. Change that with --set columns.threshold=N{events}."
        )
    elif can_be_events and _are_amounts(values):
        with locating(log, label.name):
            reject(
                values,
                label_numbers(values) > 1,
                "but a label must be 0 or 1. If it holds amounts, such as counts of plays, and "
                f"each row is an event, pass --weight {label.name} or --ignore {label.name}. To "
                "learn the amount, use --loss mse or ziln, or name the lowest positive with "
                "--set columns.threshold=N.",
                skippable=False,
            )
    classes = conform(log, [label]).to_series().unique().to_list()
    if classes == [1] and can_be_events:
        return label.model_copy(update={"reason": "all 1, so the rows are events"}), True
    if label.threshold is None:
        numbers = label_numbers(values)
        label = label.model_copy(
            update={"negative": -int((numbers == -1).sum() > (numbers == 0).sum())}
        )
    if len(classes) == 1:
        fix = "name another column with --label"
        if label.threshold is not None:
            fix = f"change columns.threshold from {label.threshold:g}"
        elif classes == [1]:
            fix = "name a user and an item with --user and --item, to sample negatives"
        raise InputError(
            f"Column {label.name!r} of {log.name} has one class: "
            f"every row is {classes[0]}. Add rows of the other, or {fix}."
        )
    return label, False


def only_binary(log: Chunk, free: list[str], notices: Notices) -> Column:
    binary = [name for name in free if has_two_classes(log.frame[name])]
    if len(binary) != 1 and log.format == "headerless" and "column_1" in log.frame:
        raise InputError(
            f"{log.name} has no header, and is in no layout that reclick knows. Name its "
            f"{log.frame.width} columns, as in --set read.names=user,item,label."
        )
    if len(binary) != 1:
        raise InputError(
            f"{log.name} has no column that is named like a label. Name one with --label, "
            "or for a log of positives only, name its user and item with --user and --item. "
            + suggest("", binary or log.frame.columns)
        )
    notices.warn(f"{binary[0]!r} is taken as the label. Pass --label to confirm or change that.")
    return Column(name=binary[0], role="label", reason="the only 0/1 column")


def _are_amounts(values: pl.Series) -> bool:
    numbers = label_numbers(values)
    return bool((numbers > 0).all(ignore_nulls=False) and (numbers > 1).sum() > 0.01 * len(values))


def has_two_classes(values: pl.Series) -> bool:
    if values.dtype.is_nested() or values.dtype.is_temporal() or values.has_nulls():
        return False
    return values.n_unique() == 2 and _is_binary(values) and as_labels(values).n_unique() == 2


def _is_binary(values: pl.Series) -> bool:
    try:
        as_labels(values.drop_nulls().unique())
    except BadValueError:
        return False
    return True


def _with_comma(log: Chunk, label: Column) -> Column:
    with locating(log, label.name):
        return label.model_copy(update={"comma": comma_use(log.frame[label.name], log.comma)})


def _with_threshold(log: Chunk, label: Column, threshold: float | None) -> Column:
    if threshold is None:
        with locating(log, label.name):
            ratings = as_real_labels(log.frame[label.name], label.comma)
        # A rare code such as 99 does not set the scale.
        top = ratings.quantile(0.99, "higher") or 0
        threshold = next((at for scale, at in _THRESHOLDS.items() if top <= scale), None)
        if threshold is None:
            raise InputError(
                f"Column {label.name!r} of {log.name} goes up to {top:g}, which is no usual scale. "
                "State the lowest positive with --set columns.threshold=N."
            )
    reason = f"{label.reason}; {threshold:g} or more is a positive"
    return label.model_copy(update={"threshold": threshold, "reason": reason})
