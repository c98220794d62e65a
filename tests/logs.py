"""Small made-up logs, and short ways to prepare them."""

from itertools import pairwise

import numpy as np
import polars as pl

from reclick.data.pipeline import DataSettings
from reclick.data.prepare import prepare
from reclick.settings import resolve

NO_SPLIT = {"split.valid": 0, "split.test": 0}


def prepared(data, settings=None, **sources):
    return prepare(data, DataSettings.part_of(resolve(settings or {})), **sources)


def roles(data, settings=None, **sources):
    schema = prepared(data, settings, **sources).pipeline.schema
    return {column.name: column.role for column in schema.columns if not column.built}


def decoded(ready, samples, name):
    """A column of `samples` as the IDs that it stands for, with None for the unknown row."""
    column = ready.pipeline.schema[name]
    keys = [None, *ready.pipeline.encoder.vocabularies[column.history_of or name].frame["id"]]
    values, offsets = samples.batch(np.arange(len(samples))).ids[name]
    ids = [keys[value] for value in values]
    return ids if offsets is None else [ids[a:b] for a, b in pairwise(offsets)]


def random_events(rows=6000, users=200, items=300, seed=0):
    """Events with no signal at all."""
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "user": random.integers(users, size=rows),
            "item": random.integers(items, size=rows),
            "time": np.arange(rows),
        }
    )


def events_with_taste(rows=8000, users=150, seed=0):
    """Each user buys from one of ten categories. Item i is in category i % 10."""
    events = random_events(rows, users, 20, seed)
    return events.with_columns(item=pl.col("item") * 10 + pl.col("user") % 10)


def item_table(items=200):
    return pl.DataFrame({"item": range(items), "category": [f"c{i % 10}" for i in range(items)]})


def seen_before(rows=6000, seed=0):
    """The label is whether the candidate is in the history. No ID alone says anything."""
    random = np.random.default_rng(seed)
    histories = [random.choice(12, random.integers(5), replace=False) for _ in range(rows)]
    items = [
        random.choice(h) if len(h) and random.random() < 0.4 else random.integers(12)
        for h in histories
    ]
    return pl.DataFrame(
        {
            "label": [int(item in past) for item, past in zip(items, histories, strict=True)],
            "user": random.integers(20, size=rows),
            "item": items,
            "item_history": pl.Series([h.tolist() for h in histories], dtype=pl.List(pl.Int64)),
        }
    )


def easy_to_memorise(rows=12000, seed=0):
    """A weak real signal, beside IDs that are each seen about twice."""
    random = np.random.default_rng(seed)
    segment = random.integers(10, size=rows)
    return pl.DataFrame(
        {
            "label": (random.random(rows) < 0.2 + 0.06 * segment).astype(int),
            "segment": segment,
            "user": random.integers(rows // 2, size=rows),
            "item": random.integers(rows // 2, size=rows),
        }
    )
