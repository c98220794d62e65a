"""Labelling each showing by whether an action, such as a click, followed it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_group, by_pair, group_of_each
from reclick.data.schema.event_kinds import MERGED, PREDICTED, SHOWN, EventKinds
from reclick.data.store.backing import Store
from reclick.data.store.columns import NO_TIME
from reclick.jit import kernel

_DELAYS_SAMPLED = 100_000


class Matched(NamedTuple):
    store: Store
    actions: int
    labelled: int
    """The showings that an action followed. Some have had several."""
    orphans: int
    """The actions that have no showing."""
    usual_delay: float
    """The median, in seconds."""


def matched(store: Store, kinds: EventKinds, keeps_orphans: bool) -> Matched:
    """An action belongs to its request's showing, or else to its user's last one of its item."""
    given, size = np.asarray(store.labels), len(store)
    nothing = arrays.constant(size, -1, np.int32)
    found = (store.ids("group"), store.ids("user"), store.ids("item"))
    request, user, item = (nothing if each is None else each.codes for each in found)
    actions = arrays.where(arrays.computed(size, lambda at: given[at] == PREDICTED))
    has_request, has_item = (arrays.gather(each, actions) >= 0 for each in (request, item))
    showings = arrays.zeros(size, np.int32)
    showings[:] = -1
    times = store.times if store.times.max(initial=0) != NO_TIME else arrays.counting(size)
    window = NO_TIME if kinds.window is None else round(kinds.window * 1e6)
    for first, second, chosen in (
        (request, item, has_request & has_item),
        (request, arrays.constant(size, 0, np.int32), has_request & ~has_item),
        (user, item, ~has_request),
    ):
        if chosen.any() and first is not nothing:
            rows = _candidates(given, first, second, actions[chosen])
            order, offsets = _runs(*(arrays.gather(each, rows) for each in (first, second, times)))
            sorted_rows = arrays.plain(arrays.gather(rows, order))
            own = (arrays.gather(each, sorted_rows) for each in (given, times))
            shown, moments = (arrays.plain(each.astype(np.int64)) for each in own)
            _match(
                sorted_rows, offsets, shown == SHOWN, moments, window, first is request, showings
            )
    is_matched = showings[actions] >= 0
    labelled = showings[actions][is_matched]
    labels = arrays.computed(size, lambda at: given[at].astype(np.int8))
    labels[actions[is_matched] if keeps_orphans else actions] = MERGED
    labels[labelled] = PREDICTED
    some = slice(None, None, len(labelled) // _DELAYS_SAMPLED + 1)
    delays = store.times[actions[is_matched][some]] - store.times[labelled[some]]
    return Matched(
        replace(store, labels=labels),
        len(actions),
        len(np.unique(labelled)),
        len(actions) - len(labelled),
        float(np.median(delays)) / 1e6 if len(delays) else 0.0,
    )


def _candidates(labels: Array, first: Indices, second: Indices, actions: Indices) -> Indices:
    """The showings and `actions` that have both keys."""
    wanted = arrays.computed(len(labels), lambda at: labels[at] == SHOWN)
    wanted[actions] = True
    return arrays.where(
        arrays.computed(len(labels), lambda at: wanted[at] & (first[at] >= 0) & (second[at] >= 0))
    )


def _runs(first: Indices, second: Indices, times: Array) -> tuple[Indices, Indices]:
    """A run for each pair of keys, oldest first."""
    if not len(first):
        return np.empty(0, np.int32), np.zeros(1, np.int32)
    pairs = by_pair(first, int(first.max()) + 1, second)
    order, offsets = by_group(group_of_each(pairs), len(pairs.offsets) - 1, times)
    return order, arrays.plain(offsets)


@kernel
def _match(
    rows: Array, offsets: Array, is_shown: Array, times: Array,
    window: int, is_by_request: bool, showings: Array,
) -> None:  # fmt: skip
    for run in range(len(offsets) - 1):
        ahead, stop, last = offsets[run], offsets[run + 1], -1
        for at in range(offsets[run], stop):
            if is_shown[at]:
                continue
            # Clocks differ, so within a request the action may be logged before its showing.
            while ahead < stop and (times[ahead] <= times[at] or (is_by_request and last < 0)):
                last = ahead if is_shown[ahead] else last
                ahead += 1
            if last >= 0 and times[at] - times[last] <= window:
                showings[rows[at]] = rows[last]
