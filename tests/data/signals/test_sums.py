"""Every sum, recency and similarity, against a count over all the rows."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from large import make_all_large
from logs import NO_SPLIT, prepared

from reclick.data.features.base import Query
from reclick.data.load.scoring_data import blocks_to_score, with_newer
from reclick.data.schema.notices import Notices
from reclick.data.signals import counts, neighbours, visits
from reclick.data.signals.log import folds
from reclick.data.signals.segment import USER

START = 1_700_000_000
ITEMS = pl.DataFrame(
    {"item": range(30), "genre": [None if i == 3 else f"g{i % 4}" for i in range(30)]}
)


def random_log(seed, labelled=True, rows=300):
    """With many ties in time, shuffled rows, and a context that matters."""
    random = np.random.default_rng(seed)
    tab = random.choice(["home", "search"], rows)
    log = pl.DataFrame(
        {
            "user": random.integers(12, size=rows),
            "item": (25 * random.random(rows) ** 2).astype(int),
            "time": START + 60 * random.integers(150, size=rows),
            "tab": tab,
            "click": (random.random(rows) < np.where(tab == "home", 0.1, 0.8)).astype(int),
        }
    )
    return log if labelled else log.drop("tab", "click")


def questions(seed, log):
    """Any user with any item at any moment, new ones too."""
    random = np.random.default_rng([seed, 1])
    asked = {
        "user": random.integers(14, size=60),
        "item": random.integers(32, size=60),
        "time": START + 60 * random.integers(-2, 160, size=60),
        "tab": random.choice(["home", "search", "new"], 60),
    }
    return pl.DataFrame({name: each for name, each in asked.items() if name in log.columns})


def sums_of(pipeline, asked):
    ((rows, _),) = blocks_to_score(pipeline, asked, [], Notices())
    places = np.arange(len(rows))
    return pipeline.features["signals"].reader(pipeline, Query(rows)).sums(places, places), rows


def records(frame):
    frame = frame.join(ITEMS, on="item", how="left", maintain_order="left")
    return [{"click": 1, "time": 0} | row for row in frame.to_dicts()]


def counted(rows, now, half_lives):
    """What `Counts` should give for `rows`, in its order."""
    hits = [row for row in rows if row["hit"]]
    faded = [
        sum(0.5 ** ((now - row["time"]) * 1e6 / half_life) for row in some)
        for some in (rows, hits)
        for half_life in half_lives
    ]
    ends = [(rows, min), (rows, max), (hits, max)]
    return faded + [
        (now - end(row["time"] for row in some)) * 1e6 if some else counts.NEVER
        for some, end in ends
    ]


def similarities(positives):
    own, together = defaultdict(set), Counter()
    for row in positives:
        own[row["user"]].add(row["item"])
    users = Counter(item for items in own.values() for item in items)
    for items in own.values():
        together.update({(a, b): 1 / (len(items) + 1) for a in items for b in items if a != b})
    return Counter(
        {
            (a, b): n / (users[a] + 3) ** 0.5 / (users[b] + 3) ** 0.25
            for (a, b), n in together.items()
        }
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("labelled", [True, False], ids=["impressions", "events"])
def test_timed_signals_equal_a_count_of_the_earlier_rows(seed, labelled, monkeypatch):
    if seed % 2:
        make_all_large(monkeypatch)
    log, lag = random_log(seed, labelled), [0, 60, 600][seed % 3]
    # Some rows come later, as newer events do, and some of those were known already.
    stored = log.filter(pl.col("time") < START + 60 * (200 if seed < 2 else 120))
    pipeline = prepared(stored, NO_SPLIT | {"history.lag": lag}, join=ITEMS).pipeline
    if seed >= 2:
        pipeline = with_newer(pipeline, log.filter(pl.col("time") > START + 6000), None, Notices())
    signals, asked = pipeline.features["signals"], questions(seed, log)
    plan, (found, _), rows = signals.plan, sums_of(pipeline, asked), records(log)
    assert {"item", "genre", "user", "user x item", "user x genre"} <= {
        *map(plan.name_of, plan.keys)
    }
    assert ("tab" in plan.columns) == labelled
    for row in rows:
        pair = [r for r in rows if (r["user"], r["item"]) == (row["user"], row["item"])]
        row["hit"] = row["click"] if labelled else any(r["time"] < row["time"] for r in pair)

    for at, question in enumerate(records(asked)):
        limit = question["time"] - lag
        seen = [row for row in rows if row["time"] < limit]
        newest = max((row["time"] for row in seen), default=0)
        others = max((row["time"] for row in seen if row["user"] != question["user"]), default=0)
        for key, sums in zip([*plan.keys, ()], [*found.counts, found.totals], strict=True):
            names = [plan.columns[column] for column in key]
            now = newest if "user" in names else others
            alike = [
                r for r in seen if all(r[n] == question[n] and r[n] is not None for n in names)
            ]
            expected = counted([r for r in alike if r["time"] <= now], now, plan.decay.half_lives)
            np.testing.assert_allclose(sums[:, at], expected, rtol=1e-4, atol=1e-9)
        if others:
            assert found.ages[at] == (question["time"] - others) * 10**6

        refreshed = max((m for m in signals.log.moments if m <= limit * 10**6), default=None)
        if refreshed is not None:
            near = similarities(
                r for r in records(stored) if r["click"] and r["time"] * 10**6 < refreshed
            )
            own = [row for row in seen if row["click"] and row["user"] == question["user"]]
            values = np.array([near[row["item"], question["item"]] for row in own])
            weights = np.array([0.5 ** ((newest - r["time"]) * 2e6 / plan.max_age) for r in own])
            expected = [
                values.sum(),
                values @ weights,
                values.max(initial=0),
                len(own),
                weights.sum(),
            ]
        np.testing.assert_allclose(
            found.neighbours[at], 0 if refreshed is None else expected, rtol=1e-4, atol=1e-9
        )
    assert found.neighbours[:, 0].any()


@pytest.mark.parametrize("seed", range(4))
def test_visits_equal_a_count_of_the_users_earlier_events(seed):
    log, lag = random_log(seed, labelled=False, rows=600), 120 * (seed % 2)
    # The cut falls within some visits, which then lie in two segments.
    is_stored = pl.col("time") < START + 60 * (200 if seed < 2 else 120)
    pipeline = prepared(log.filter(is_stored), NO_SPLIT | {"history.lag": lag}).pipeline
    if seed >= 2:
        pipeline = with_newer(pipeline, log.filter(~is_stored), None, Notices())
    signals, asked = pipeline.features["signals"], questions(seed, log)
    plan = signals.plan.model_copy(update={"decay": signals.plan.decay._replace(longest=4e11)})
    pipeline = replace(pipeline, features={"signals": replace(signals, plan=plan)})
    assert 60e6 < plan.unit < 900e6
    found, _ = sums_of(pipeline, asked)
    for sums, (user, item, time) in zip(found.visits, asked.iter_rows(), strict=True):
        own = log.filter(pl.col("time") < time - lag, user=user).sort("time", descending=True)
        own = own.with_columns(back=(-pl.col("time").diff() * 1e6 > plan.unit).fill_null(True))
        own = own.with_columns(pl.col("back").cum_sum())
        backs = set(own.filter(item=item)["back"])
        expected = [own["back"].n_unique(), len(backs), min(backs or [0]), max(backs or [0])]
        expected += [sum(0.5 ** ((back - 1) / h) for back in backs) for h in visits.HALF_LIVES]
        np.testing.assert_allclose(sums, expected, rtol=1e-5)
    assert found.visits[:, visits.CHOSEN].max() > 2


@pytest.mark.parametrize("seed", range(3))
def test_without_times_a_rows_own_pair_and_its_users_fold_are_left_out(seed):
    log = random_log(seed).drop("time", "tab")
    pipeline, asked = prepared(log, NO_SPLIT, join=ITEMS).pipeline, questions(seed, log)
    plan, (found, typed), rows = (
        pipeline.features["signals"].plan,
        sums_of(pipeline, asked),
        records(log),
    )
    fold = dict(zip(asked["user"], folds(typed.ids("user")), strict=True))
    assert set(log["user"]) <= set(fold)
    for at, question in enumerate(records(asked)):
        rest = [r for r in rows if (r["user"], r["item"]) != (question["user"], question["item"])]
        for (column,), sums in zip(plan.keys, found.counts, strict=True):
            name = plan.columns[column]
            alike = [r["click"] for r in rest if r[name] == question[name] and r[name] is not None]
            assert sums[:, at].tolist() == [len(alike), sum(alike), 0, 0, 0]
        near = similarities(
            r for r in rows if r["click"] and fold[r["user"]] != fold[question["user"]]
        )
        values = [
            near[r["item"], question["item"]]
            for r in rest
            if r["click"] and r["user"] == question["user"]
        ]
        np.testing.assert_allclose(
            found.neighbours[at, [0, 2]], [sum(values), max(values, default=0)], rtol=1e-4
        )


def test_a_users_fresh_event_leaves_the_crowds_counts_as_old_as_they_are():
    pipeline, now = prepared(random_log(0), NO_SPLIT).pipeline, START + 86_400
    user = min({0, 1} - {random_log(0).sort("time", maintain_order=True)["user"][-1]})
    asked = pl.DataFrame({"user": user, "item": range(9), "time": now, "tab": "home"})
    event = pl.DataFrame({"user": user, "item": 0, "time": now - 5})
    stale, told = (
        sums_of(p, asked)[0] for p in (pipeline, with_newer(pipeline, event, None, Notices()))
    )
    keys = pipeline.features["signals"].plan.keys
    assert [(a != b).any() for a, b in zip(stale.counts, told.counts, strict=True)] == [
        USER in k for k in keys
    ]
    assert (told.ages == stale.ages).all()


def test_a_long_list_of_neighbours_keeps_the_most_similar():
    random = np.random.default_rng(0)
    users, items = random.integers(60, size=3000), (400 * random.random(3000) ** 2).astype(np.int32)
    lists = neighbours.Neighbours.of(users.astype(np.int32), items, 400)
    near = similarities(
        {"user": user, "item": item} for user, item in zip(users, items, strict=True)
    )
    for item in range(0, 400, 20):
        own = slice(*lists.offsets[item : item + 2])
        best = sorted(near[item, other] for other in range(400) if near[item, other])
        np.testing.assert_allclose(
            np.sort(lists.similarities[own]), best[-neighbours.LIST_LENGTH :], rtol=1e-5
        )
        np.testing.assert_allclose(
            lists.similarities[own], [near[item, o] for o in lists.items[own]], rtol=1e-5
        )
    assert np.diff(lists.offsets).max() == neighbours.LIST_LENGTH


@pytest.mark.parametrize("seed", range(3))
def test_a_given_history_is_searched_for_the_candidate_and_its_category(seed):
    random, genres = np.random.default_rng(seed), dict(ITEMS.iter_rows())
    pasts = [random.integers(33, size=random.integers(9)).tolist() for _ in range(200)]
    log = random_log(seed, rows=200).select("click", "item", item_history=pl.Series(pasts))
    ready = prepared(log, NO_SPLIT | {"history.length": 6}, join=ITEMS)
    found = ready.samples[0].batch(np.arange(200)).dense.reshape(200, 2, 3)
    for numbers, item, past in zip(found, log["item"], pasts, strict=True):
        for own, value_of in zip(numbers, (int, genres.get), strict=True):
            same = [value_of(e) == value_of(item) and value_of(e) is not None for e in past[-6:]]
            newest = 1 / (same[::-1].index(True) + 1) if any(same) else 0
            expected = [np.log1p(sum(same)), 2 * sum(same) / (len(same) + 1), newest]
            np.testing.assert_allclose(own, expected, rtol=1e-5)
    assert found[:, 0, 0].any()
