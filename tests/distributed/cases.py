"""Runs that must give the same model on any number of ranks. They hide no ID: that is by rank."""

import polars as pl
from logs import events_with_taste, in_history

import reclick

EXACT = {"embeddings.unknown_rate": 0, "network.hidden": (8,), "batch_size": 101}


def clicks():
    return reclick.simulate(1203, users=60, items=41, seed=1).drop("true_probability")


def halves():
    return clicks().head(700), clicks().tail(503)


def _one_column_of_ids():
    return clicks().head(41).select(item=pl.col("item") % 3, label="label")


CASES = {
    "first-order weights, a padded width and resets": (
        clicks,
        {"model": "deepfm", "dim": 6, "schedule": "meda", "epochs": 2, "keep": "last"},
    ),
    "attention, Adagrad and staleness": (
        lambda: in_history(600),
        {
            "model": "din",
            "network.activation": "relu",
            "network.attention_activation": "sigmoid",
            "schedule": "direct",
            "epochs": 2,
            "embeddings.optimizer": "adagrad",
            "embeddings.staleness": 1,
        },
    ),
    "ranking on events, and both kinds of L2": (
        lambda: events_with_taste(500, users=30),
        {
            "loss": "smooth-auc",
            "schedule": "direct",
            "epochs": 1,
            "embeddings.lazy_l2": 3,
            "embeddings.l2": 0.01,
        },
    ),
    "batches of one user": (
        lambda: clicks().filter(pl.col("user") < 4),
        # Without BCE the last bias has no gradient but rounding, which Adam would blow up.
        {"loss": "bpr", "loss.bce_mix": 0.1, "batch_size": 2, "split.valid": 0}
        | {"schedule": "direct", "epochs": 1},
    ),
    "batches of one row, and a tiny table": (
        _one_column_of_ids,
        {"schedule": "direct", "epochs": 1, "batch_size": 1},
    ),
    "an ensemble of banks over periods": (
        clicks,
        {
            "schedule": "meda-incremental",
            "banks": 2,
            "ensemble": 2,
            "periods": 2,
            "batch_size": 301,
        },
    ),
    "signals with a lag, and hard negatives": (
        lambda: events_with_taste(500, users=30).with_columns(
            time=1_704_067_200 + pl.col("time") * 60
        ),
        {"history.lag": 120, "schedule": "meda", "epochs": 2, "ensemble": 2, "batch_size": 900},
    ),
    "auto": (clicks, {"epochs": 8, "batch_size": 400}),
}

UNBROKEN = EXACT | {"model": "deepfm", "schedule": "direct", "epochs": 3, "embeddings.staleness": 1}


def trained(case, **more):
    data, settings = CASES[case]
    return reclick.train(data(), settings=EXACT | settings, **more)


def flags(settings):
    shown = {k: ",".join(map(str, v)) if isinstance(v, tuple) else v for k, v in settings.items()}
    return [word for name, value in shown.items() for word in ("--set", f"{name}={value}")]
