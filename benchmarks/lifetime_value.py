"""A household's spend in a category over the next four weeks, on Complete Journey.

A row is a (household, category) pair with a purchase before the window, and its features come
from before the window too. Windows do not overlap: the test one is the last.
"""

from functools import cache

import polars as pl
from reporting import complete_journey
from runs import Data

from reclick.api.dataset import DataSet
from reclick.metrics import Metrics, summarize

WEEKS = 4
# Three quarters of the training rows are the first period, as in the MEDA paper.
PERIODS, VALID_WEEK, TEST_WEEK = ((29, 33, 37), (41,)), 45, 49


def window(purchases: pl.DataFrame, first_week: int) -> pl.DataFrame:
    pair, spend, ago = (
        ["household_id", "category"],
        pl.col("sales_value"),
        first_week - pl.col("week"),
    )
    past = purchases.filter(ago > 0)

    def mean_spend(weeks: int) -> pl.Expr:
        return spend.filter(ago <= weeks).sum() * WEEKS / weeks

    always = first_week - 1
    features = past.group_by(pair).agg(
        mean_spend=mean_spend(always),
        spend_4_weeks=mean_spend(4),
        spend_12_weeks=mean_spend(12),
        active_rate=pl.col("week").n_unique() / always,
        idle_weeks=ago.min(),
    )
    households = past.group_by("household_id").agg(
        household_spend=mean_spend(always), household_spend_4_weeks=mean_spend(4)
    )
    future = purchases.filter(ago.is_between(1 - WEEKS, 0)).group_by(pair).agg(label=spend.sum())
    rows = features.join(households, on="household_id").join(future, on=pair, how="left")
    return (
        rows.with_columns(pl.col("label").fill_null(0))
        .sort(pair)
        .with_columns(pl.col(pl.Float64).round(4))
    )


@cache
def _purchases() -> pl.DataFrame:
    categories = complete_journey("products").select("product_id", category="product_category")
    return complete_journey("transactions").join(categories.drop_nulls(), on="product_id")


def lifetime_values() -> Data:
    def load() -> DataSet:
        train = [pl.concat(window(_purchases(), week) for week in weeks) for weeks in PERIODS]
        return DataSet(train, window(_purchases(), VALID_WEEK), window(_purchases(), TEST_WEEK))

    return Data("complete-journey", load, settings={"columns.number": "idle_weeks"})


def past_mean() -> Metrics:
    """The test metrics of predicting each pair's mean spend so far."""
    test = window(_purchases(), TEST_WEEK)
    return summarize(test["label"].to_numpy(), test["mean_spend"].to_numpy(), real=True)
