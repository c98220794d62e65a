"""The metrics of future.py, which owe nothing to reclick's own.

Each gives one value for each user, in the order of their IDs, and the figure is the mean of those.
So two systems can be paired, and a user's rows do not pass for independent evidence.
"""

import numpy as np
import polars as pl

K = 20


def list_metrics(lists: pl.DataFrame, future: pl.DataFrame) -> dict[str, np.ndarray]:
    """NDCG and recall of `user`, `item` and `rank`. A user without a list gets 0."""
    discounts = 1 / np.log2(np.arange(K) + 2)
    listed = lists.filter(pl.col("rank") <= K).cast(dict(future.select("user", "item").schema))
    users = (
        future.unique(["user", "item"])
        .join(listed, on=["user", "item"], how="left", validate="1:1")
        .group_by("user")
        .agg(gain=(1 / (pl.col("rank") + 1).log(2)).sum(), hits=pl.count("rank"), wanted=pl.len())
        .sort("user")
    )
    gain, hits, wanted = (users[name].to_numpy() for name in ("gain", "hits", "wanted"))
    return {"ndcg": gain / discounts.cumsum()[wanted.clip(max=K) - 1], "recall": hits / wanted}


def impression_metrics(scores: np.ndarray, future: pl.DataFrame) -> dict[str, np.ndarray]:
    """Log loss, and AUC within a request or, where there are none, over all rows."""
    rows, clicked = future.with_columns(score=scores), pl.col("click") == 1
    chance = pl.when(clicked).then("score").otherwise(1 - pl.col("score")).clip(1e-15)
    return {
        "auc": _request_auc(rows) if "request_id" in rows else _overall_auc(rows),
        "logloss": _mean(rows.with_columns(value=-chance.log())),
    }


def difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    """With its paired 95% interval."""
    gaps = ours - theirs
    mean, margin = gaps.mean(), 1.96 * gaps.std(ddof=1) / len(gaps) ** 0.5
    return f"{mean:+.4f} ({mean - margin:+.4f} to {mean + margin:+.4f})"


def _request_auc(rows: pl.DataFrame) -> np.ndarray:
    clicks, clicked = pl.col("click").sum(), pl.col("click") == 1
    beaten = pl.col("score").rank().filter(clicked).mean() - (clicks + 1) / 2
    requests = rows.group_by("request_id").agg(
        pl.first("user"), value=beaten / (pl.len() - clicks), mixed=pl.n_unique("click") == 2
    )
    return _mean(requests.filter("mixed"))


def _overall_auc(rows: pl.DataFrame) -> np.ndarray:
    """By DeLong's placements: the share of the other class that each row is rightly ordered to."""
    rank, alike = pl.col("score").rank(), pl.len().over("click")
    below = (rank - rank.over("click")) / (pl.len() - alike)
    rows = rows.with_columns(value=pl.when(pl.col("click") == 1).then(below).otherwise(1 - below))
    auc = rows.filter(click=1)["value"].mean()
    return _by_user(rows.with_columns(influence=(pl.col("value") - auc) / alike), auc)


def _mean(rows: pl.DataFrame) -> np.ndarray:
    mean = rows["value"].mean()
    return _by_user(rows.with_columns(influence=(pl.col("value") - mean) / pl.len()), mean)


def _by_user(rows: pl.DataFrame, figure: float) -> np.ndarray:
    """Values whose mean is the figure, and whose spread gives its standard error."""
    influences = rows.group_by("user").agg(pl.sum("influence")).sort("user")["influence"]
    return figure + len(influences) * influences.to_numpy()
