"""Finding the events that may belong together, among many, without comparing their IDs."""

import numpy as np

from reclick import arrays
from reclick.arrays import Array
from reclick.data.store.columns import ids_of
from reclick.data.store.rows import Rows

UNLINKED = np.uint64(0)


def links_of(rows: Rows) -> Array:
    """A hash that all the events which may belong together share."""
    schema = rows.schema
    user, item, group = schema.name_of("user"), schema.name_of("item"), schema.name_of("group")
    links, kinds = np.full(len(rows), UNLINKED), schema.kinds
    if schema.events or schema.impressions or not item or (kinds and not kinds.needs_matching):
        return links
    ways = [user, kinds.visitor, group] if kinds else [group, schema.name_of("time") and user]
    for name in filter(rows.has, reversed(ways)):
        column = ids_of(rows.column(str(name)))
        own = arrays.mix(column.marks())
        if name == user and not kinds:
            own ^= rows.times.astype(np.uint64)
        links = np.where(column.missing(slice(None)), links, own)
    mixed = arrays.mix(arrays.mix(links) ^ rows.ids("item").marks()) | np.uint64(1)
    return np.where(links == UNLINKED, UNLINKED, mixed)
