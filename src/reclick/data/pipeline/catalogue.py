"""The items that an event's negatives are drawn from, and those that are barred."""

from dataclasses import replace

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import Groups, by_group, by_pair, group_of_each
from reclick.data.batches.hard_negatives import OWN_LENGTH, Proposal
from reclick.data.batches.negatives import Pool, Sampler
from reclick.data.features.base import Query
from reclick.data.parse.values import distinct
from reclick.data.state.events import EventLog
from reclick.data.state.settings import DataSettings
from reclick.data.state.tables import Tables, attach, last_of_each
from reclick.data.store.columns import NO_TIME
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.data.store.split import TRAIN


def catalogue_for(rows: Rows, log: EventLog, tables: Tables) -> pl.DataFrame:
    """The items of training and of `rows`, each with its attributes."""
    own = last_of_each(rows, "item")
    key = own.columns[0]
    items = distinct(log.trained_items, own[key]).to_frame(key)
    return attach(attach(items, tables["item"].frame, key) if "item" in tables else items, own, key)


def sampler_for(
    query: Query, items: Indices, catalogue: pl.Series, log: EventLog, settings: DataSettings,
    has_timed_signals: bool,
) -> Sampler:  # fmt: skip
    """`items` has each row's place in `catalogue`. Only training gets hard negatives."""
    sampling = settings.negatives.sampling
    is_new = KeyIndex(log.trained_items).find(catalogue) < 0
    pool = Pool.of(items, is_new, sampling)
    if has_timed_signals and (pool.new or sampling == "popularity"):
        lag, until = settings.history.lag_in_microseconds, query.until
        limits = arrays.computed(len(items), lambda at: until[at] - lag)
        if sampling == "popularity":
            pool = pool.of_later_events(query.rows.times, limits)
        else:
            pool = pool.by_debut(items, _debuts(log, catalogue, is_new), limits)
    sampler = _barring(query.rows, query.part, items, catalogue, log, pool)
    if sampling != "hard" or query.part != TRAIN:
        return sampler
    popularity = arrays.tally(items, len(catalogue))[:-1] / len(items)
    starts = stops = arrays.constant(len(items), 0, np.int32)
    past: Indices = np.empty(0, np.int32)
    if log.repeats_in_training and query.rows.is_timed:
        log = log.seen_by(TRAIN, query.rows.latest)
        history = settings.history.model_copy(update={"length": OWN_LENGTH})
        starts, stops = log.before(query.rows.ids("user"), query.until, history)
        past = log.items.among(catalogue)
    return replace(sampler, proposal=Proposal(popularity, past, starts, stops))


def _debuts(log: EventLog, catalogue: pl.Series, is_new: Array) -> Array:
    """The time of each new item's first event. The items of training come before all."""
    debuts, later = np.where(is_new, NO_TIME, -NO_TIME), log.filter(log.parts != TRAIN)
    items = later.items.among(catalogue)
    for at in arrays.blocks(len(items)):
        listed = items[at] >= 0
        np.minimum.at(debuts, items[at][listed], later.times[at][listed])
    return debuts


def _barring(
    rows: Rows, part: int, items: Indices, catalogue: pl.Series, log: EventLog, pool: Pool
) -> Sampler:
    if log.repeats_in_training:
        moments = _same_moment(rows)
        return Sampler.barring(pool, group_of_each(moments), moments, items)
    users = rows.ids("user")
    past = log.users.among(users.keys), log.items.among(catalogue)
    blocks, count = users.codes, len(users.keys)
    if len(anonymous := arrays.where(blocks < 0)):
        # Each anonymous event bars only its own item.
        blocks = arrays.computed(len(blocks), lambda at: users.codes[at].astype(np.int32))
        blocks[anonymous], count = count + np.arange(len(anonymous)), count + len(anonymous)
    known = arrays.where((past[0] >= 0) & (past[1] >= 0) & (log.parts <= part))
    members, chosen = (
        arrays.concatenated([own, arrays.gather(earlier, known)])
        for own, earlier in zip((blocks, items), past, strict=True)
    )
    return Sampler.barring(pool, blocks, by_group(members, count), chosen)


def _same_moment(rows: Rows) -> Groups:
    if rows.is_timed:
        users = rows.ids("user")
        return by_pair(users.codes, len(users.keys), rows.moments())
    if (requests := rows.requests()) is not None:
        return by_group(requests, int(np.max(requests)) + 1)
    return Groups(arrays.counting(len(rows)), arrays.counting(len(rows) + 1))
