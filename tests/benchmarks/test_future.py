"""The metrics and the rivals of benchmarks/future.py, against other ways to the same numbers."""

from dataclasses import replace
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import events_with_taste, item_table
from sklearn.metrics import log_loss, roc_auc_score

CUT = datetime(2024, 1, 4)


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module


def task_of(module, rows, repeats=True):
    rows = rows.with_columns(time=datetime(2024, 1, 1) + pl.duration(minutes=pl.col("time")))
    parts = rows.filter(pl.col("time") < CUT), rows.filter(pl.col("time") >= CUT)
    tables = {"item": item_table()}
    return module("future_tasks").Task("", *parts, tables, CUT, timedelta(hours=8), repeats)


def test_lists_are_measured_for_every_user(module):
    future = pl.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"]})
    lists = pl.DataFrame({"user": [1, 1], "item": ["c", "b"], "rank": [1, 2]})
    found = module("future_metrics").list_metrics(lists, future)
    assert found["ndcg"] == pytest.approx([1 / np.log2(3) / (1 + 1 / np.log2(3)), 0])
    assert found["recall"] == pytest.approx([0.5, 0])


def test_impression_metrics_agree_with_scikit_learn_and_a_bootstrap(module):
    random, measure = np.random.default_rng(0), module("future_metrics").impression_metrics
    scores = random.uniform(0.1, 0.9, 2000).round(1)
    clicks = (random.random(2000) < scores).astype(int)
    rows = pl.DataFrame({"user": np.arange(2000) // 20, "click": clicks})
    found = measure(scores, rows)
    assert found["auc"].mean() == pytest.approx(roc_auc_score(clicks, scores))
    assert found["logloss"].mean() == pytest.approx(log_loss(clicks, scores))

    clicks, by_user = clicks.reshape(100, 20), scores.reshape(100, 20)
    draws = random.integers(100, size=(300, 100))
    spread = np.std([roc_auc_score(clicks[at].ravel(), by_user[at].ravel()) for at in draws])
    assert found["auc"].std() / 10 == pytest.approx(spread, rel=0.15)
    within = measure(scores, rows.with_columns(request_id="user"))["auc"]
    assert within == pytest.approx(list(map(roc_auc_score, clicks, by_user)))


@pytest.mark.parametrize("live", [True, False])
def test_the_rival_sees_no_label_before_its_time(module, live):
    rows = events_with_taste(4800, 20)
    task = task_of(module, rows.with_columns(click=(pl.col("user") < 10).cast(int)))
    is_later = pl.int_range(pl.len()) >= 100
    flipped = task.future.with_columns(click=pl.col("click") ^ is_later.cast(int))
    score = module("rivals.impressions").lightgbm_scores
    before, after = (score(each, live, 1, 0) for each in (task, replace(task, future=flipped)))
    assert np.array_equal(before[:101], after[:101])
    assert np.array_equal(before, after) != live


def test_the_rivals_leave_out_past_items_where_nobody_repeats(module):
    task = task_of(module, events_with_taste(4800, 400).unique(["user", "item"]), repeats=False)
    rivals = module("rivals.events")
    ruled = [rivals.rule_lists(task, rule) for rule in rivals.RULES]
    for lists in [rivals.lightgbm_lists(task, 1, 0), *ruled]:
        assert len(lists) == 20 * len(task.users)
        assert lists.join(task.past, on=["user", "item"]).is_empty()
