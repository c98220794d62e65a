"""Labelled rows from the raw Amazon and Taobao logs, by the protocols of MIMN's authors.

The MEDA paper does not say how it builds its rows. These are the published ones nearest to it.
"""

from pathlib import Path

import numpy as np
import polars as pl

from reclick.api.dataset import DataSet
from reclick.data.io import sources


def amazon_books(reviews: Path, meta: Path) -> DataSet:
    """A user's last review, and a negative by popularity. A tenth of the users are the test."""
    item, random = ("parent_asin", "asin"), np.random.default_rng(0)
    names = {"user": ("reviewerID", "user_id"), "time": ("unixReviewTime", "timestamp")}
    items = _read(meta, "amazon-meta", {"item": item, "category": ("category",)})
    events = _read(reviews, "amazon", names | {"item": item}).join(
        items.unique("item", keep="first"), on="item", how="left", maintain_order="left"
    )
    events = events.with_columns(pl.col("category").fill_null(0))
    clicks = _last_events(events, length=100, fewest=20)
    rows = pl.concat([clicks, _as_negatives(clicks, events, random)])
    is_test = random.random(len(clicks)) < 0.1
    return _split(rows, pl.Series(np.tile(is_test, 2)))


def taobao(behaviours: Path) -> DataSet:
    """By a coin, a user's last event or a uniform negative. The latest 30% are the test."""
    names = {name: (f"{name}_id",) for name in ("user", "item", "category")}
    events = _read(behaviours, "taobao", names | {"time": ("timestamp",)})
    random = np.random.default_rng(0)
    clicks = _last_events(events, length=200, fewest=1)
    heads, items = random.random(len(clicks)) < 0.5, events.unique("item", maintain_order=True)
    rows = pl.concat([clicks.filter(heads), _as_negatives(clicks.filter(~heads), items, random)])
    return _split(rows, rows["time"] > rows["time"].quantile(0.7))


def _read(file: Path, kind: str, columns: dict[str, tuple[str, ...]]) -> pl.DataFrame:
    """Each column from the first of its names that the file has. IDs are hashed, to save memory."""
    frames = []
    for chunk in sources.chunks(file):
        if chunk.format != kind:
            raise SystemExit(f"{file} is not in the {kind} format. See docs/papers.md.")
        frame = chunk.frame.select(
            pl.col(next(name for name in names if name in chunk.frame)).alias(column)
            for column, names in columns.items()
        )
        frames.append(
            frame.drop_nulls().with_columns(
                pl.col("^time$").cast(pl.Int64),
                (pl.exclude("time").cast(pl.String).hash() // 2).cast(pl.Int64),
            )
        )
    return pl.concat(frames)


def _last_events(events: pl.DataFrame, length: int, fewest: int) -> pl.DataFrame:
    """For each user with `fewest` earlier events: the last one, with up to `length` before it."""
    earlier = {
        f"{name}_history": pl.col(name).head(pl.len() - 1).tail(length)
        for name in ("item", "category")
    }
    clicks = (
        events.sort("time", maintain_order=True)
        .group_by("user", maintain_order=True)
        .agg(pl.col("time", "item", "category").last(), **earlier)
        .filter(pl.col("item_history").list.len() >= fewest)
    )
    if clicks.is_empty():
        raise SystemExit(f"No user has more than {fewest} events. Give the whole log.")
    return clicks.drop("user").with_columns(label=1)


def _as_negatives(clicks: pl.DataFrame, pool: pl.DataFrame, random) -> pl.DataFrame:
    """The same rows, each with an item other than its own from a random row of `pool`."""
    own, items = clicks["item"].to_numpy(), pool["item"].to_numpy()
    if (items == items[0]).all():
        raise SystemExit("The log has one item, so no negative can be drawn.")
    drawn = random.integers(len(pool), size=len(clicks))
    while (same := items[drawn] == own).any():
        drawn[same] = random.integers(len(pool), size=same.sum())
    chosen = pool[drawn]
    return clicks.with_columns(chosen["item"], chosen["category"], label=0)


def _split(rows: pl.DataFrame, is_test: pl.Series) -> DataSet:
    """The training rows are two periods: the earlier half and the later."""
    train = rows.filter(~is_test).sort("time", maintain_order=True).drop("time")
    half = len(train) // 2
    return DataSet([train[:half], train[half:]], test=rows.filter(is_test).drop("time"))
