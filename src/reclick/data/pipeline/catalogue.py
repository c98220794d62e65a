"""The items that an event's negatives are drawn from, and those that are barred."""

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Indices
from reclick.arrays.groups import Groups, by_group, by_pair, group_of_each
from reclick.data.batches.negatives import NegativeSettings, Pool, Sampler
from reclick.data.parse.values import distinct
from reclick.data.state.events import EventLog
from reclick.data.state.tables import Tables, attach, last_of_each
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows


def catalogue_for(rows: Rows, log: EventLog, tables: Tables) -> pl.DataFrame:
    """The items of training and of `rows`, each with its attributes."""
    own = last_of_each(rows, "item")
    key = own.columns[0]
    items = distinct(log.trained_items, own[key]).to_frame(key)
    return attach(attach(items, tables["item"].frame, key) if "item" in tables else items, own, key)


def sampler_for(
    rows: Rows,
    part: int,
    items: Indices,
    catalogue: pl.Series,
    log: EventLog,
    settings: NegativeSettings,
) -> Sampler:
    """`items` has each row's place in `catalogue`."""
    pool = Pool.of(items, KeyIndex(log.trained_items).find(catalogue) < 0, settings.sampling)
    if log.repeats_in_training:
        moments = _same_moment(rows)
        return Sampler.barring(pool, group_of_each(moments), moments, items)
    users = rows.ids("user")
    past = log.users.among(users.keys), log.items.among(catalogue)
    known = arrays.where((past[0] >= 0) & (past[1] >= 0) & (log.parts <= part))
    members, chosen = (
        arrays.concatenated([own, arrays.gather(earlier, known)])
        for own, earlier in zip((users.codes, items), past, strict=True)
    )
    return Sampler.barring(pool, users.codes, by_group(members, len(users.keys)), chosen)


def _same_moment(rows: Rows) -> Groups:
    if rows.is_timed:
        users = rows.ids("user")
        return by_pair(users.codes, len(users.keys), rows.moments())
    if (requests := rows.requests()) is not None:
        return by_group(requests, int(np.max(requests)) + 1)
    return Groups(arrays.counting(len(rows)), arrays.counting(len(rows) + 1))
