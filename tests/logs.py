"""Small made-up logs, and short ways to prepare them."""

from itertools import pairwise

import numpy as np
import polars as pl

from reclick.data.io.settings import ReadSettings
from reclick.data.io.sources import TrainingSource
from reclick.data.load.training_data import prepare
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import ColumnSettings
from reclick.data.state.settings import DataSettings
from reclick.settings import resolve

NO_SPLIT = {"split.valid": 0, "split.test": 0}
NO_SIGNALS = {"signals": False}
FEW_STEPS = {"batch_size": 400}
"""For a test that needs a model, but not a good one. Small data gets batches of 32 by default."""


def prepared(data, settings=None, **sources):
    return prepare(data, DataSettings.part_of(resolve(settings or {})), **sources)


def sample(data, **settings):
    return TrainingSource(data, ReadSettings(**settings), Notices(), ColumnSettings()).sample()


def roles(data, settings=None, **sources):
    schema = prepared(data, settings, **sources).pipeline.schema
    return {column.name: column.role for column in schema.columns if not column.built}


def decoded(ready, samples, name):
    """A column of `samples` as the IDs that it stands for, with None for the unknown row."""
    column = ready.pipeline.schema[name]
    keys = [None, *ready.pipeline.encoder.vocabularies[column.history_of or name].frame["id"]]
    values, offsets, _ = samples.batch(np.arange(len(samples))).ids[name]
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


def _with_histories(labels, items, histories):
    pasts = pl.Series([past.tolist() for past in histories], dtype=pl.List(pl.Int64))
    users = np.arange(len(items)) % 20
    return pl.DataFrame({"label": labels, "user": users, "item": items, "item_history": pasts})


def in_history(rows=6000):
    """The label is whether the candidate is in the history. No ID alone says anything."""
    random = np.random.default_rng(0)
    histories = [random.choice(8, random.integers(5), replace=False) for _ in range(rows)]
    items = [
        random.choice(h) if len(h) and random.random() < 0.3 else random.integers(8)
        for h in histories
    ]
    return _with_histories(
        [int(i in h) for i, h in zip(items, histories, strict=True)], items, histories
    )


def newest_in_history(rows=6000):
    """The candidate is always in the history. The label is whether it is the newest event."""
    random = np.random.default_rng(0)
    histories = [random.choice(5, 3, replace=False) for _ in range(rows)]
    places = random.integers(3, size=rows)
    items = [past[place] for past, place in zip(histories, places, strict=True)]
    return _with_histories((places == 2).astype(int), items, histories)


def said_thrice(rows=4000):
    """The label is whether any one ID is in the history three times or more."""
    random = np.random.default_rng(0)
    histories = random.integers(7, size=(rows, 7))
    labels = [int(np.bincount(past).max() >= 3) for past in histories]
    return _with_histories(labels, random.integers(7, size=rows), histories)


def pairs_agree(rows=4000):
    user, item = np.random.default_rng(0).integers(12, size=(2, rows))
    return pl.DataFrame({"label": (user % 3 == item % 3).astype(int), "user": user, "item": item})


def parity_of_three(rows=4000):
    a, b, c = np.random.default_rng(0).integers(2, size=(3, rows))
    return pl.DataFrame({"label": a ^ b ^ c, "a": a, "b": b, "c": c})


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


def shop(sessions=1500, seed=0):
    """Each session views four items and carts one. Half of the carted items are then bought."""
    random, rows = np.random.default_rng(seed), []
    for at in range(sessions):
        user, start = int(random.integers(300)), 1_700_000_000 + 600 * at
        items = random.choice(400, 4, replace=False).tolist()
        steps = [(item, "view") for item in items] + [(items[random.integers(4)], "cart")]
        steps += [(steps[-1][0], "buy")] * int(random.random() < 0.5)
        rows += [(user, item, kind, start + 10 * step) for step, (item, kind) in enumerate(steps)]
    return pl.DataFrame(rows, ["user", "item", "event_type", "time"], orient="row")


def as_kinds_of_event(labelled, delay=5, time="timestamp"):
    """Each row as an impression, and each positive one as a click too."""
    shown = labelled.with_columns(event_type=pl.lit("impression"))
    clicks = labelled.filter(label=1).with_columns(pl.col(time) + delay, event_type=pl.lit("click"))
    return pl.concat([shown, clicks]).drop("label").sort(time, maintain_order=True)


def funnel(rows, buy_rate=0.3, seed=0):
    """Impressions a minute apart. What makes a click likely makes a purchase after it likely."""
    random = np.random.default_rng(seed)
    user, item = random.integers(100, size=rows), random.integers(200, size=rows)
    appeal = random.normal(size=100)[user] + random.normal(size=200)[item]
    click = random.random(rows) < 1 / (1 + np.exp(1 - appeal))
    buy = click & (random.random(rows) < 2 * buy_rate / (1 + np.exp(-appeal / 2)))
    return pl.DataFrame(
        {
            "user": user,
            "item": item,
            "time": 1_700_000_000 + 60 * np.arange(rows),
            "click": click.astype(int),
            "buy": buy.astype(int),
            "spend": buy * random.lognormal(1, 0.3, rows).round(2),
        }
    )


def requests(count=1500, size=5, seed=0):
    """Each shows some items and gets one click, more often on an item with a high `quality`."""
    random = np.random.default_rng(seed)
    quality = random.normal(size=(count, size))
    chosen = (quality * 1.5 + random.gumbel(size=quality.shape)).argmax(axis=1)
    return pl.DataFrame(
        {
            "request_id": np.repeat(np.arange(count), size),
            "user": np.repeat(random.integers(60, size=count), size),
            "item": random.integers(300, size=count * size),
            "time": np.repeat(1_700_000_000 + 600 * np.arange(count), size),
            "quality": quality.ravel(),
            "click": (np.arange(size) == chosen[:, None]).ravel().astype(int),
        }
    )
