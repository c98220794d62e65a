"""A household's spend in a category over the next four weeks, on Complete Journey.

    python benchmarks/lifetime_value.py

A row is a (household, category) pair with a purchase before the window, and its features come
from before the window too. Windows do not overlap: the test one is the last.
"""

import sys

import polars as pl
from reporting import complete_journey, exit_status, header, parser_for, row

import reclick
from reclick.metrics import summarize

WEEKS = 4
FIRST_WEEKS = {"train": (29, 33, 37, 41), "valid": (45,), "test": (49,)}
METRICS = ("gini", "auc", "mae", "rmse")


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


def main() -> int:
    seed = parser_for(__doc__).parse_args().seed
    categories = complete_journey("products").select("product_id", category="product_category")
    purchases = complete_journey("transactions").join(categories.drop_nulls(), on="product_id")
    parts = {
        name: pl.concat(window(purchases, w) for w in weeks) for name, weeks in FIRST_WEEKS.items()
    }
    print(", ".join(f"{name}: {len(rows):,} rows" for name, rows in parts.items()))
    test = parts["test"]
    print(f"{(test['label'] == 0).mean():.0%} of the test labels are 0")

    header("test window", *METRICS)
    results = {
        "the pair's past mean": summarize(
            test["label"].to_numpy(), test["mean_spend"].to_numpy(), real=True
        )
    }
    for name, options in {
        "ziln, one epoch": {"loss": "ziln", "epochs": 1},
        "ziln, MEDA, best of 4": {"loss": "ziln", "epochs": 4},
        "mse, one epoch": {"loss": "mse", "epochs": 1},
    }.items():
        options |= {"settings": {"columns.number": "idle_weeks"}, "seed": seed, "progress": False}
        model = reclick.train(parts["train"], valid=parts["valid"], test=test, **options)
        results[name] = model.summary["test"]
    for name, metrics in results.items():
        row(name, *(metrics[metric] for metric in METRICS))
    beats = results["ziln, MEDA, best of 4"]["gini"] > results["the pair's past mean"]["gini"]
    return exit_status({"ziln beats the past mean in normalised Gini": beats})


if __name__ == "__main__":
    sys.exit(main())
