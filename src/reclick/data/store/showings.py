"""Labelling each showing by whether an action, such as a click, followed it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_group, by_pair, group_of_each
from reclick.data.schema.event_kinds import FIRST_OTHER, MERGED, PREDICTED, SHOWN, EventKinds
from reclick.data.store.backing import Store
from reclick.data.store.columns import NO_TIME, ids_of
from reclick.jit import kernel

_DELAYS_SAMPLED = 100_000


class Matched(NamedTuple):
    store: Store
    actions: int
    labelled: int
    """The showings that an action followed. Some have had several."""
    orphans: int
    """The actions that have no showing."""
    guests_showings: int
    guests_actions: int
    """These two have no request, user or visitor, so nothing can match them."""
    usual_delay: float
    """The median, in seconds."""


def _links(store: Store, kinds: EventKinds) -> list[Indices | None]:
    """The codes of the request, the user, the visitor and the item."""
    guests = ids_of(store.columns[kinds.visitor]) if kinds.visitor in store.columns else None
    found = (store.ids("group"), store.ids("user"), guests, store.ids("item"))
    return [None if each is None else each.codes for each in found]


def showings_of(store: Store, kinds: EventKinds, is_shown: Array, actions: Indices) -> Indices:
    """For each action: its request's showing, or else its user's last one of its item, or -1."""
    nothing = arrays.constant(len(store), -1, np.int32)
    request, user, visitor, item = (nothing if e is None else e for e in _links(store, kinds))
    showings = np.full(len(actions), -1, np.int32)
    has_request, has_item = (arrays.gather(each, actions) >= 0 for each in (request, item))
    for first, second, chosen in (
        (request, item, has_request & has_item),
        (request, arrays.constant(len(store), 0, np.int32), has_request & ~has_item),
        (user, item, ~has_request),
        (visitor, item, ~has_request),
    ):
        if first is not nothing and (chosen := chosen & (showings < 0)).any():
            keys = first, second
            showings[chosen] = _last(
                store, is_shown, actions[chosen], keys, kinds.window, first is request
            )
    return showings


def matched(store: Store, kinds: EventKinds, keeps_orphans: bool) -> Matched:
    given, size = np.asarray(store.labels), len(store)
    nothing = arrays.constant(size, -1, np.int32)
    request, user, visitor, _ = (nothing if e is None else e for e in _links(store, kinds))
    is_shown = arrays.computed(size, lambda at: given[at] == SHOWN)
    actions = arrays.where(arrays.computed(size, lambda at: given[at] == PREDICTED))
    showings = showings_of(store, kinds, is_shown, actions)
    labelled = showings[showings >= 0]
    labels = arrays.computed(size, lambda at: given[at].astype(np.int8))
    labels[actions[showings >= 0] if keeps_orphans else actions] = MERGED
    labels[labelled] = PREDICTED
    is_nobodys = arrays.computed(size, lambda at: (request[at] & user[at] & visitor[at]) < 0)
    # They would all be negatives, and teach the model that guests never act.
    unlabelled = arrays.where(is_nobodys & is_shown if is_nobodys[actions].any() else is_shown[:0])
    labels[unlabelled] = MERGED
    some = slice(None, None, len(labelled) // _DELAYS_SAMPLED + 1)
    delays = store.times[actions[showings >= 0][some]] - store.times[labelled[some]]
    return Matched(
        replace(store, labels=labels),
        len(actions),
        len(np.unique(labelled)),
        int(np.count_nonzero((showings < 0) & ~is_nobodys[actions])),
        len(unlabelled),
        int(np.count_nonzero(is_nobodys[actions])),
        float(np.median(delays)) / 1e6 if len(delays) else 0.0,
    )


def with_owners_by_pair(store: Store) -> Store:
    """For a split that is not by time: other kinds go with their user's last row of their item.

    The cart after a test row's click would otherwise be trained on, and tell of that click.
    """
    user, item, labels = store.ids("user"), store.ids("item"), np.asarray(store.labels)
    if user is None or item is None or not len(others := arrays.where(labels >= FIRST_OTHER)):
        return store
    is_row = (labels > MERGED) & (labels < FIRST_OTHER)
    found = _last(store, is_row, others, (user.codes, item.codes), None, False)
    owners = arrays.computed(len(store), lambda at: np.array(store.owners[at]))
    owners[others[found >= 0]] = found[found >= 0]
    return replace(store, stated_owners=owners)


def _last(
    store: Store, is_shown: Array, actions: Indices, keys: tuple[Indices, Indices],
    window: float | None, is_by_request: bool,
) -> Indices:  # fmt: skip
    """For each of `actions`, the last showing with its two keys, or -1."""
    (first, second), size = keys, len(store)
    wanted = arrays.computed(size, lambda at: np.array(is_shown[at]))
    wanted[actions] = True
    rows = arrays.where(
        arrays.computed(size, lambda at: wanted[at] & ((first[at] | second[at]) >= 0))
    )
    times = store.times if store.times.max(initial=0) != NO_TIME else arrays.counting(size)
    order, offsets = _runs(*(arrays.gather(each, rows) for each in (first, second, times)))
    rows = arrays.plain(arrays.gather(rows, order))
    moments = arrays.computed(len(rows), lambda at: times[rows[at]].astype(np.int64))
    showings = arrays.computed(size, lambda at: np.full(at.stop - at.start, -1, np.int32))
    wait = NO_TIME if window is None else round(window * 1e6)
    own = arrays.plain(arrays.gather(is_shown, rows)), arrays.plain(moments)
    _match(rows, offsets, *own, wait, is_by_request, arrays.plain(showings))
    return showings[actions]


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
