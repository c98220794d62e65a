"""Logs with every kind of column, and blocks so tiny that small data counts as large."""

import numpy as np
import polars as pl
from logs import events_with_taste

import reclick
from reclick import arrays

REQUESTS = {"columns.group": "request_id"}


def mixed_log(rows=900):
    """Every kind of column, with gaps, and IDs that turn from numbers into text late."""
    random = np.random.default_rng(0)
    log = reclick.simulate(rows, users=30, items=40).drop("true_probability")
    tags = [
        "|".join(map(str, random.integers(9, size=size))) for size in random.integers(4, size=rows)
    ]
    late = pl.int_range(pl.len()) > 0.9 * rows
    return log.with_columns(
        user=pl.when(late).then(pl.format("u{}", "user")).otherwise(pl.col("user").cast(pl.String)),
        category=pl.when(pl.col("timestamp") % 5 > 0).then("category"),
        request_id=pl.int_range(pl.len()) // 3,
        weight=1 + pl.col("timestamp") % 3,
        tags=pl.Series(tags),
        image=pl.format("{}|{}", pl.col("price") + 0.5, pl.col("timestamp") % 7 + 0.25),
    )


def shuffled_events():
    return events_with_taste(900, users=30).sample(fraction=1, shuffle=True, seed=0)


def make_all_large(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK", 97)
    monkeypatch.setattr(arrays, "MOST_BYTES_IN_MEMORY", 256)
    monkeypatch.setattr(arrays, "VALUES_A_FILE", 500)
