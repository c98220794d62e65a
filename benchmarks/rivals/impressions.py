"""The rival on an impression log: LightGBM on running counts, rates and recencies.

The live and the frozen case each get their own trees. Those of the frozen case learn from counts
of a mix of ages, with the age as an input, since they will be given counts that are so old.
"""

import numpy as np
import polars as pl
from future_tasks import Task
from rivals.boosting import boosted

LAG = 60
"""The seconds until a row is counted."""
_HALF_LIVES = (600, 2 * 3600, 86_400, 100 * 86_400)
_NO_INPUTS = ("user", "item", "time", "click", "request_id", "item_history", "title")
_MOST_CATEGORIES, _MOST_VALIDATED = 300, 0.2


def lightgbm_scores(task: Task, live: bool, threads: int, seed: int) -> np.ndarray:
    """A click probability for each row of the future."""
    rows = pl.concat([task.past, task.future])
    for key, table in task.tables.items():
        rows = rows.join(table, on=key, how="left", maintain_order="left")
    times = (rows["time"] - task.cut).dt.total_microseconds().to_numpy() / 1e6
    is_past, period = np.arange(len(rows)) < len(task.past), task.period.total_seconds()
    start = max(-period, np.quantile(times[is_past], 1 - _MOST_VALIDATED))
    older, newest = is_past & (times < start), is_past & (times >= start)
    limits = times - LAG
    if not live:
        # The rows of one moment share an age, as those of a request do.
        moments, moment = np.unique(times, return_inverse=True)
        ages = np.random.default_rng(seed).uniform(0, period, len(moments))[moment]
        limits = np.minimum(limits, np.where(is_past, times - ages, -1e-6))

    plain = rows.drop(_NO_INPUTS, strict=False)
    names = [each.name for each in plain if not each.dtype.is_float()]
    categories = [_codes(rows, name) for name in names if rows[name].n_unique() < _MOST_CATEGORIES]
    columns = [*categories, *plain.drop(names), rows["time"].dt.hour(), times - limits]
    columns += _matches_with_history(rows, task)
    clicked, rate = rows["click"].to_numpy() == 1, task.past["click"].mean()
    for key in _keys(task, names):
        columns += _running(_codes(rows, *key), times, limits, clicked, rate)
    features = np.column_stack([np.asarray(each, np.float32) for each in columns])
    parts = ((features[part], clicked[part]) for part in (older, newest))
    trees = boosted(*parts, threads, seed, range(len(categories)))
    return trees.predict(features[~is_past], num_threads=threads)


def _keys(task: Task, categories: list[str]) -> list[tuple[str, ...]]:
    """What is counted: users, items, their attributes and the context, alone and in pairs."""
    attributes = [name for name in categories if name in task.tables.get("item", ())]
    context = [name for name in categories if name in task.past]
    return [
        ("user",),
        ("item",),
        ("user", "item"),
        *((name,) for name in attributes),
        *(("user", name) for name in attributes + context),
        *(("item", name) for name in context),
    ]


def _codes(rows: pl.DataFrame, *names: str) -> np.ndarray:
    return rows.select(pl.struct(names).rank("dense")).to_series().to_numpy()


def _running(
    keys: np.ndarray, times: np.ndarray, limits: np.ndarray, clicked: np.ndarray, rate: float
) -> list[np.ndarray]:
    """For each row, from the rows of its key up to its limit: counts, rates and recencies."""
    shows, show_times = _decayed(keys, times, keys, limits)
    clicks, click_times = _decayed(keys[clicked], times[clicked], keys, limits)
    rates = [(c + 1) / (s + 1 / rate) for s, c in zip(shows, clicks, strict=True)]
    return [*shows, *rates, clicks[-1], *(times - each for each in (*show_times, click_times[1]))]


def _decayed(
    keys: np.ndarray, times: np.ndarray, asked: np.ndarray, limits: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The decayed counts of each asked key at its limit, and the times of its first and last."""
    order = np.lexsort((times, keys))
    keys, times = keys[order], times[order]
    # Complex numbers sort by their real part first, so this is a search by key and then time.
    first = keys.searchsorted(asked)
    last = (keys + 1j * times).searchsorted(asked + 1j * limits, "right") - 1
    found, counts = last >= first, []
    for life in _HALF_LIVES:
        # Each key is moved so far past the one before that nothing is left of that one's sum.
        shifts = keys * (np.ptp(times) / life + 64)
        sums = np.logaddexp2.accumulate(times / life + shifts) - shifts
        counts.append(np.exp2(np.where(found, sums[last] - limits / life, -np.inf)))
    return counts, [np.where(found, times.take(at, mode="clip"), np.nan) for at in (first, last)]


def _matches_with_history(rows: pl.DataFrame, task: Task) -> list[pl.Series]:
    """How often the item's category is in a given history, and the share that it has there."""
    if "item_history" not in rows or "category" not in rows:
        return []
    items = task.tables["item"]
    category = pl.element().replace_strict(items["item"], items["category"], default=None)
    history = pl.col("item_history").list.eval(category)
    pairs = (
        rows.select("category", past=history).with_row_index().explode("past", empty_as_null=True)
    )
    same = (pl.col("past") == pl.col("category")).sum()
    found = pairs.group_by("index", maintain_order=True).agg(same=same, length=pl.count("past"))
    return found.select(
        "same", "length", share=pl.col("same") / (pl.col("length") + 1)
    ).get_columns()
