"""Telling the row's own time, and row numbers, from columns that look like them."""

import numpy as np
import polars as pl
from logs import roles


def test_the_rows_own_time_is_found(clicks):
    log = clicks.rename({"timestamp": "event_ts"}).with_columns(
        click_time=pl.when(pl.col("label") == 1).then("event_ts"),
        date=pl.from_epoch("event_ts").dt.date(),
        clock=pl.from_epoch("event_ts").dt.to_string("%H:%M:%S"),
    )
    found = roles(log.select("click_time", pl.exclude("click_time")))
    assert (found["event_ts"], found["date"], found["clock"]) == ("time", "ignored", "ignored")


def test_row_numbers_in_any_order_and_under_any_name(clicks):
    numbers = np.random.default_rng(0).permutation(len(clicks))
    assert roles(clicks.with_columns(n=numbers))["n"] == "ignored"
