"""What would be trained on and why, and whether a column gives the label away."""

from typing import Any

import numpy as np
import polars as pl

from reclick.data import (
    CALENDAR_TIMES_FROM,
    TEST,
    TRAIN,
    VALID,
    Column,
    Pipeline,
    Prepared,
    as_ids,
    codes,
    lists,
    names,
    table_of,
)
from reclick.metrics import auc

_LEAK_AUC = 0.97
_SUSPECT_AUC = 0.75
"""Enough for a column that is named like an outcome."""
_FEWEST_OF_A_CLASS = 10
_ROWS_EXAMINED = 200_000
_FOLDS = 5


def describe(prepared: Prepared) -> dict[str, Any]:
    """The facts that `inspect` shows, as JSON values."""
    pipeline = prepared.pipeline
    schema, vocabularies = pipeline.schema, pipeline.encoder.vocabularies
    columns = [
        {
            "name": column.name,
            "role": column.role,
            "reason": column.reason,
            "ids": vocabularies[table_of(column)].size - 1
            if table_of(column) in vocabularies
            else None,
        }
        for column in schema.columns
    ]
    parts = {
        name: {
            "rows": rows.count(),
            "positives": rows.count(only_positives=True),
            "sampled_negatives": rows.needs_negatives,
        }
        for name, part in (("train", TRAIN), ("valid", VALID), ("test", TEST))
        if (rows := prepared.rows.get(part)) is not None
    }
    return {
        "format": schema.format,
        "kind": "events"
        if schema.events
        else "labelled values"
        if schema.real_labels
        else "labelled rows",
        "columns": columns,
        "split": prepared.split,
        "parts": parts,
        **(
            {"outcomes": [e.model_dump(mode="json") for e in schema.outcomes]}
            if schema.outcomes
            else {}
        ),
        "signals": _signals(prepared),
        "notes": list(prepared.notices.notes) + _why_no_signals(pipeline) + _of_texts(pipeline),
        "warnings": prepared.notices.warnings + leak_warnings(prepared),
    }


def _signals(prepared: Prepared) -> dict[str, Any] | None:
    """What the features say of their own numbers. Lengths of time are in `unit`."""
    pipeline = prepared.pipeline
    found = {
        k: v for feature in pipeline.features.values() for k, v in feature.description().items()
    }
    if not found.get("half_lives"):
        return found or None
    unit, size = "rows", 1.0
    if pipeline.schema.name_of("time"):
        is_dated = prepared.rows[TRAIN].latest >= CALENDAR_TIMES_FROM
        unit, size = "seconds" if is_dated else "time units", 1e6
    half_lives = sorted(each / size for each in found["half_lives"])
    return found | {"half_lives": half_lives, "max_age": found["max_age"] / size, "unit": unit}


def _why_no_signals(pipeline: Pipeline) -> list[str]:
    settings = pipeline.settings
    could_have = len(pipeline.keys) == 2 or any(each.history_of for each in pipeline.schema.given)
    if settings.signals and not settings.carry and could_have:
        return ["Signals are off: they are read from the stored log, and carry=false stores none."]
    return []


def _of_texts(pipeline: Pipeline) -> list[str]:
    if not (texts := ", ".join(c.name for c in pipeline.schema.features if c.role == "text")):
        return []
    if encoder := pipeline.settings.text.model:
        return [f"Free text ({texts}) is read by its words, and by its meaning with {encoder}."]
    return [
        f"Free text ({texts}) is read by its words. To add its meaning, install the extra `text` "
        "and pass --set text.model=sentence-transformers/all-MiniLM-L6-v2, or another encoder."
    ]


def leak_warnings(prepared: Prepared) -> list[str]:
    random = np.random.default_rng(0)
    rows = prepared.rows[TRAIN].balanced(_ROWS_EXAMINED, random)
    labels, values = rows.positive, prepared.pipeline.values(rows)
    frame = {name: each.series() for name, each in values.items()}
    item = rows.schema.name_of("item")
    warnings = [
        f"Column {column.name!r} holds the row's own item in nearly every positive row. A history "
        f"must end before its row: cut it there, or pass --ignore {column.name}."
        for column in rows.schema.features
        if column.history_of == item is not None and column.name in frame
        if _holds_its_own_item(frame[column.name], rows["item"], labels)
    ]
    if min(labels.sum(), (~labels).sum()) < _FEWEST_OF_A_CLASS:
        return warnings
    folds = random.integers(_FOLDS, size=len(rows))
    strengths = {
        column.name: _auc_alone(column, frame[column.name], labels, folds)
        for column in prepared.pipeline.schema.features
        if column.name in frame and column.role != "vector"
    }
    for name, strength in strengths.items():
        finding = None
        if strength >= _LEAK_AUC:
            finding = f"nearly gives away the label: alone it has an AUC of {strength:.3f}"
        elif names.says_after_click(name) and rows.schema[name].describes is None:
            if _is_set_only_with_a_click(frame[name], labels):
                finding = "is named like an outcome, and is set almost only in positive rows"
            elif strength >= _SUSPECT_AUC:
                finding = f"is named like an outcome, and alone it has an AUC of {strength:.3f}"
        if finding:
            warnings.append(
                f"Column {name!r} {finding}. "
                f"If it is recorded after the click, pass --ignore {name}."
            )
    return warnings


def _is_set_only_with_a_click(values: pl.Series, labels: np.ndarray) -> bool:
    """As a like or a purchase is. They are too rare to have a high AUC."""
    if values.dtype.is_nested():
        return False
    value = codes(values) + 1
    is_set = value != np.bincount(value[~labels]).argmax()
    is_telling = is_set[~labels].mean() <= 0.02 * is_set[labels].mean()
    return bool(is_set[labels].sum() >= _FEWEST_OF_A_CLASS and is_telling)


def _holds_its_own_item(history: pl.Series, items: pl.Series, labels: np.ndarray) -> bool:
    past, offsets = lists.flatten(history)
    owner = np.repeat(np.arange(len(items)), np.diff(offsets))
    same = as_ids(past).cast(pl.String) == items.cast(pl.String).gather(owner)
    holds = np.bincount(owner, same.fill_null(False).to_numpy(), len(items)) > 0
    strength = holds.mean() if labels.all() else auc(labels, holds)
    return bool(labels.sum() >= _FEWEST_OF_A_CLASS and (strength or 0) >= _LEAK_AUC)


def _auc_alone(column: Column, values: pl.Series, labels: np.ndarray, folds: np.ndarray) -> float:
    """The better of ranking by the value itself, and by the other folds' label rate for it."""
    value = codes(lists.lengths(values) if column.role == "list" else values) + 1
    cells = value * _FOLDS + folds

    def in_other_folds(weights: np.ndarray | None) -> np.ndarray:
        return np.asarray(np.bincount(value, weights)[value] - np.bincount(cells, weights)[cells])

    rate = (in_other_folds(labels) + 0.01 * labels.mean()) / (in_other_folds(None) + 0.01)
    by_rate = auc(labels, rate) or 0.5
    if column.role not in ("number", "list"):
        return by_rate
    by_value = auc(labels, value)
    return by_rate if by_value is None else max(by_rate, by_value, 1 - by_value)
