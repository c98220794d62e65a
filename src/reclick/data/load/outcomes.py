"""Settling the labels of several outcomes: matching kinds of event, and masking."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from reclick import arrays
from reclick.arrays import Array
from reclick.data.schema.event_kinds import FIRST_OTHER, PREDICTED, SHOWN, EventKinds
from reclick.data.schema.notices import Notices
from reclick.data.schema.outcomes import Outcome
from reclick.data.schema.roles import Schema
from reclick.data.store.backing import Store
from reclick.data.store.columns import NO_TIME, NumberColumn
from reclick.data.store.rows import Rows
from reclick.data.store.showings import matched


def with_showings_labelled(
    rows: Rows, kinds: EventKinds, delays: Mapping[str, float], name: str, notices: Notices
) -> Rows:
    """The first outcome's actions have been matched. Those of the others stay events too."""
    store, (first, *others) = rows.store, rows.schema.outcomes
    given = np.asarray(store.labels)
    is_showing = (given == SHOWN) | (given == PREDICTED)
    found = {first.key: given == PREDICTED}
    for outcome in others:
        is_own = _labels(store, outcome) > 0
        labels = np.where(is_showing, SHOWN, np.where(is_own, PREDICTED, FIRST_OTHER))
        window = kinds.model_copy(update={"window": delays.get(outcome.name) or kinds.window})
        match = matched(replace(store, labels=labels.astype(np.int8)), window, keeps_orphans=False)
        found[outcome.key] = (np.asarray(match.store.labels) == PREDICTED) | (is_own & is_showing)
        shown = " or ".join(kinds.shown)
        notices.note(
            f"{name}: {np.count_nonzero(found[outcome.key]):,} {shown} rows have their "
            f"{outcome.name}."
            + f" {match.orphans:,} {outcome.name} rows have no {shown}, and label nothing."
            * bool(match.orphans)
        )
    return _with(rows, {key: each.astype(np.float64) for key, each in found.items()})


def as_known(
    rows: Rows, schema: Schema, delays: Mapping[str, float], name: str, notices: Notices
) -> Rows:
    """An outcome is 0 where the one that it follows is, and masked where it is too young.

    Young positives are masked too. They would be the only young labels, and raise every score.
    """
    store, changed = rows.store, {}
    by_name = {outcome.name: outcome for outcome in schema.outcomes}
    end = int(store.times.max(where=store.times != NO_TIME, initial=-NO_TIME))
    for outcome in schema.outcomes:
        labels = _labels(store, outcome)
        if outcome.after:
            parent = _labels(store, by_name[outcome.after])
            labels = np.where(np.isnan(labels) & (parent == 0), 0.0, labels)
        if (delay := delays.get(outcome.name)) and rows.is_timed:
            is_young = store.times > end - round(delay * 1e6)
            labels = np.where(is_young, np.nan, labels)
            _note_young(outcome, arrays.gather(is_young, rows.places), name, notices)
        changed[outcome.key] = labels
    return _with(rows, changed)


def _note_young(outcome: Outcome, is_young: Array, name: str, notices: Notices) -> None:
    text = f"{name}: {is_young.mean():.0%} of the rows are too young to have their {outcome.name}."
    if is_young.mean() < 0.5:
        notices.note(f"{text} That label is masked there.")
    else:
        notices.warn(
            f"{text} Ages count from the newest row. If the labels were collected later, lower "
            f"outcomes.delay.{outcome.name} for this data."
        )


def _labels(store: Store, outcome: Outcome) -> Array:
    return Rows(store, slice(0, len(store))).outcome(outcome)


def _with(rows: Rows, labels: Mapping[str, Array]) -> Rows:
    columns = rows.store.columns | {key: NumberColumn(each) for key, each in labels.items()}
    return Rows(replace(rows.store, columns=columns), rows.places)
