"""Tying a click to its impression, in whichever order the two were told.

In a log of labelled rows, a click is its impression's row once more, with the label set: the same
request and item, or else the same user, item and time. Kinds of event are matched as in a file.
"""

from dataclasses import replace

import numpy as np

from reclick.arrays import Array, Indices
from reclick.data.live.links import UNLINKED
from reclick.data.live.told import Told
from reclick.data.requests.events import with_actions_matched
from reclick.data.schema.event_kinds import PREDICTED, SHOWN
from reclick.data.store.columns import NumberColumn
from reclick.data.store.rows import Rows
from reclick.data.store.showings import showings_of


def partners(told: Told) -> Indices:
    """For each event, the place of the showing that it belongs to, or its own."""
    rows, found = told.rows, np.arange(len(told))
    if (kinds := rows.schema.kinds) is not None:
        labels = np.asarray(rows.labels)
        is_action = (labels == PREDICTED) & kinds.needs_matching
        for outcome in rows.schema.outcomes[1:] if kinds.shown else ():
            is_action |= (rows.outcome(outcome) > 0) & (labels > PREDICTED)
        actions = np.flatnonzero(is_action)
        showings = showings_of(rows.store, kinds, labels == SHOWN, actions)
        found[actions[showings >= 0]] = showings[showings >= 0]
        return found
    links = told.links
    order = np.lexsort((told.numbers, told.acts, links))
    firsts = order[links[order].searchsorted(links)]
    # Two clicks without a showing are two rows, as in a file. Outcomes of one row are not.
    joins = told.acts & (links != UNLINKED) & (~told.acts[firsts] | bool(rows.schema.outcomes))
    return np.where(joins, firsts, found)


def merged(told: Told) -> Told:
    """Labelled rows, of which each showing has taken in its actions."""
    places, rows = partners(told), told.rows

    def highest(values: Array) -> Array:
        np.fmax.at(result := np.array(values), places, values)
        return result

    outcomes = {e.key: NumberColumn(highest(rows.outcome(e))) for e in rows.schema.outcomes}
    store = replace(
        rows.store, labels=highest(np.asarray(rows.labels)), columns=rows.store.columns | outcomes
    )
    return replace(told, rows=Rows(store, rows.places)).take(places == np.arange(len(told)))


def as_events(told: Told) -> Rows:
    """The rows that a file of these events would give to histories and signals."""
    if (kinds := told.rows.schema.kinds) is None:
        return merged(told).rows
    return with_actions_matched(told.rows, kinds) if kinds.needs_matching else told.rows
