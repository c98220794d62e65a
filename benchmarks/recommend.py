"""What the shortlist of `recommend` saves and loses, against scoring the whole catalogue.

    python benchmarks/recommend.py TASK [--model FOLDER] [--users N]

TASK is a folder with past.parquet, future.parquet, task.json (its `cut`) and any items.parquet and
users.parquet to join. The targets are those for a catalogue of 35,000 items. Without --model, one
is trained on the past with the defaults.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from reporting import exit_status, header, parser_for, row

import reclick

K = 20
TIMED_USERS = 15


def ndcg(lists: pl.DataFrame, future: pl.DataFrame) -> float:
    """The mean over the users of `future`, which has each user's distinct items."""
    gain = 1 / (pl.col("rank") + 1).log(2)
    marked = future.join(lists, on=["user", "item"], how="left")
    users = marked.group_by("user").agg(gain=gain.sum(), chosen=pl.len())
    ideal = np.cumsum(1 / np.log2(np.arange(K) + 2))
    return float(np.mean(users["gain"].to_numpy() / ideal[users["chosen"].clip(0, K) - 1]))


def median_seconds(calls: dict[str, Callable], users: list) -> dict[str, float]:
    """The calls take turns, so that a busy moment slows all alike. The first user warms them up."""
    seconds = {name: [] for name in calls}
    for user in [users[0], *users]:
        for name, call in calls.items():
            began = time.perf_counter()
            call(user)
            seconds[name].append(time.perf_counter() - began)
    return {name: float(np.median(each[1:])) for name, each in seconds.items()}


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--model", type=Path, help="a model that was trained on the task's past")
    parser.add_argument("--users", type=int, help="measure on a sample of so many users")
    arguments = parser.parse_args()
    task, past = arguments.task, arguments.task / "past.parquet"
    tables = [file for name in ("items", "users") if (file := task / f"{name}.parquet").exists()]
    if arguments.model:
        model = reclick.load(arguments.model)
    else:
        model = reclick.train(past, join=tables or None, seed=arguments.seed)
    cut = json.loads((task / "task.json").read_text("utf-8"))["cut"]
    items = pl.read_parquet(past)["item"].unique().sort().to_list()
    future = pl.read_parquet(task / "future.parquet", columns=["user", "item"]).unique()
    users = future["user"].unique().sort().shuffle(arguments.seed)[: arguments.users]
    future = future.filter(pl.col("user").is_in(users.implode()))

    calls = {
        "shortlist": lambda user: model.recommend([user], k=K, time=cut),
        "rank": lambda user: model.rank({"user": user, "time": cut}, items, k=K),
    }
    seconds = median_seconds(calls, users[:TIMED_USERS].to_list())
    lists = {
        name: model.recommend(users, k=K, time=cut, shortlist=name == "shortlist") for name in calls
    }
    ndcgs = {name: ndcg(each, future) for name, each in lists.items()}
    shared = lists["shortlist"].join(lists["rank"], on=["user", "item"]).height

    print(f"{len(items):,} items, {len(users):,} users")
    header("top 20", "ms for one user", "NDCG@20")
    row("from the shortlist", f"{seconds['shortlist'] * 1000:.1f}", ndcgs["shortlist"])
    row("from all items", f"{seconds['rank'] * 1000:.1f}", ndcgs["rank"])
    time_ratio, kept = seconds["shortlist"] / seconds["rank"], ndcgs["shortlist"] / ndcgs["rank"]
    row("ratio", time_ratio, kept)
    print(f"\nThe shortlist finds {shared / lists['rank'].height:.1%} of the whole top 20.")
    return exit_status(
        {
            "a top 20 takes under a tenth of the time of ranking all items": time_ratio < 0.1,
            "it has at least 98% of the NDCG of scoring all items": kept >= 0.98,
        }
    )


if __name__ == "__main__":
    raise SystemExit(main())
