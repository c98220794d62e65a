"""A log with every kind of column that an export must carry, and rows to score with it."""

import numpy as np
import polars as pl

import reclick

ITEMS = pl.DataFrame({"item": range(400), "brand": [f"b{i % 7}" for i in range(400)]})
SETTINGS = {
    "network.hidden": [16, 8],
    "columns.position": "slot",
    "columns.list": "tags",
    "columns.vector": "taste",
    "columns.category": "app id,app-id",
    "vocabulary.hash_buckets": 40,
}


def rich_log(rows=1500, seed=1):
    random = np.random.default_rng(seed)
    log = reclick.simulate(rows, seed=seed).drop("true_probability")
    tags = [
        [f"t{tag}" for tag in random.integers(9, size=n)] for n in random.integers(4, size=rows)
    ]
    return log.with_columns(
        pl.Series("tags", tags, pl.List(pl.String)),
        pl.Series("taste", random.normal(size=(rows, 3))),
        pl.Series("slot", random.integers(1, 4, size=rows)),
        # Their inputs would have the same name.
        pl.Series("app id", random.integers(5, size=rows)),
        pl.Series("app-id", random.integers(500, size=rows)),
    )


def new_rows(log):
    """Known and unseen users and items, and missing values, at times within the log and after."""
    row = pl.int_range(pl.len())
    return log.gather_every(3).with_columns(
        user=pl.col("user") + 9000 * (row % 5 == 0),
        item=pl.col("item") + 9000 * (row % 7 == 0),
        price=pl.when(row % 4 > 0).then(pl.col("price")),
        device=pl.when(row % 6 > 0).then(pl.col("device")),
        timestamp=pl.col("timestamp") + 10**8 * (row % 2),
    )


def trained(log, settings=None, **options):
    options = {"schedule": "direct", "epochs": 1, "batch_size": 64, "join": ITEMS} | options
    return reclick.train(log, settings=SETTINGS | (settings or {}), **options)
