"""Which of the item's categories say most about what a user will choose next."""

import numpy as np

from reclick import arrays
from reclick.arrays import Array
from reclick.arrays.groups import changes
from reclick.data.schema.names import name_order
from reclick.data.state.tables import Tables, look_up
from reclick.data.store.columns import NO_TIME, ids_of
from reclick.data.store.rows import Rows

_EVENTS_EXAMINED = 500_000
_MOST_VALUES_AN_ITEM = 0.9
_TRUST = 0.3
"""The share of a user's own past in the guess, beside everybody's."""


def helpful_attributes(rows: Rows, tables: Tables, coarse_only: bool = False) -> list[str]:
    """Best first. `coarse_only` leaves out those that are nearly one value, or nearly an ID.

    The measure is how much likelier the value of a user's next new item is, given the values of
    the earlier ones. Returns to an item do not count: the item's own ID explains those.
    """
    names = [c.name for c in rows.schema.attributes("item") if c.role == "category"]
    if not names:
        return []
    users = rows.ids("user")
    step = -(-len(rows) // _EVENTS_EXAMINED)
    rows = rows.filter(arrays.computed(len(rows), lambda at: users.codes[at] % step == 0))
    items, gains = rows.ids("item").counted().ids, {}
    firsts = _first_choices(rows.filter(rows.positive))
    for name in names:
        count = len(ids_of(look_up(rows, tables, name)).counted().ids)
        if not coarse_only or 1 < count <= _MOST_VALUES_AN_ITEM * len(items):
            gains[name] = _gain(firsts, ids_of(look_up(firsts, tables, name)).codes)
    return sorted(gains, key=lambda name: (-round(gains[name], 9), name_order(name)))


def _first_choices(rows: Rows) -> Rows:
    """Each user's first positive with each item."""
    users, items = rows.ids("user").codes, rows.ids("item").codes
    order = np.lexsort((rows.times, items, users))
    return rows.take(np.sort(order[changes(users[order], items[order]) & (users[order] >= 0)]))


def _gain(rows: Rows, values: Array) -> float:
    users, moments = rows.ids("user").codes, rows.moments()
    moments = np.where(moments == NO_TIME, np.arange(len(rows)), moments)
    same, all_before = _earlier(moments, values, users), _earlier(moments, users)
    usual = np.bincount(values + 1)[values + 1] / max(len(rows), 1)
    lifts = 1 - _TRUST + _TRUST * same / np.maximum(all_before, 1) / usual
    return float(np.log(lifts[(all_before > 0) & (values >= 0)]).sum())


def _earlier(moments: Array, *keys: Array) -> Array:
    """For each row, how many with the same keys come strictly before it."""
    order, places = np.lexsort((moments, *keys)), np.arange(len(moments))
    opens = changes(*(key[order] for key in keys))
    run = np.maximum.accumulate(places * opens)
    moment = np.maximum.accumulate(places * (opens | changes(moments[order])))
    counts = np.empty(len(order), np.int64)
    counts[order] = moment - run
    return counts
