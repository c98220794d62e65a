"""The rules against plain loops over the log."""

from collections import defaultdict
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from logs import NO_SPLIT, prepared, random_events

from reclick.data import IdColumn, Rules

USERS = [3, 999, 0, 7]
IDS = IdColumn.of_keys(pl.Series(USERS))
SECOND = 10**6


def log_of(seed, labelled):
    events = random_events(300, 25, 40, seed).with_columns(pl.col("time") // 2)
    labels = np.random.default_rng(seed).integers(2, size=300)
    return events.with_columns(label=labels) if labelled else events


def as_dict(rules, picks):
    return {(USERS[u], rules.items[int(i)]): score for u, i, score in zip(*picks, strict=True)}


@pytest.mark.parametrize(("seed", "labelled"), [(0, False), (1, True), (2, True)])
@pytest.mark.parametrize(("time", "lag"), [(20, 0), (90, 5), (1000, 0)])
def test_the_catalogue_popularity_and_own_items(seed, labelled, time, lag):
    log = log_of(seed, labelled)
    rules = Rules.of(prepared(log, NO_SPLIT | {"history.lag": lag}).pipeline, time * SECOND)
    seen = log.filter(pl.col("time") < time - lag)
    assert rules.items.to_list() == sorted(set(seen["item"]))
    half_life = max(seen["time"][-1] - seen["time"][int(0.9 * len(seen))], 1 / SECOND)
    positives = seen.filter(label=1) if labelled else seen
    popularity, own = dict.fromkeys(rules.items, 0), defaultdict(float)
    for user, item, at in positives.select("user", "item", "time").rows():
        popularity[item] += 2 ** ((at - positives["time"].max()) / half_life)
        if user in USERS:
            last = positives.filter(user=user)["time"].max()
            own[user, item] += 2 ** ((at - last) / (4 * half_life))
    assert rules.popularity.tolist() == pytest.approx(list(popularity.values()))
    assert as_dict(rules, rules.own(IDS)) == pytest.approx(own)
    stock = [rules.items[2], 5000, rules.items[0]]
    some = rules.over(pl.Series(stock))
    assert some.popularity.tolist() == pytest.approx([popularity.get(item, 0) for item in stock])
    assert set(as_dict(some, some.own(IDS))) == {pair for pair in own if pair[1] in stock}


@pytest.mark.parametrize("signals", [True, False])
def test_neighbours(signals):
    log = log_of(3, False)
    rules = Rules.of(prepared(log, NO_SPLIT | {"signals": signals}).pipeline)
    chosen = {user: set(rows["item"]) for (user,), rows in log.group_by("user")}
    users = {item: sum(item in each for each in chosen.values()) for item in log["item"]}
    similar, expected = defaultdict(float), defaultdict(float)
    for items in chosen.values():
        for a, b in permutations(items, 2):
            similar[a, b] += 1 / (len(items) + 1) / (users[a] + 3) ** 0.5 / (users[b] + 3) ** 0.25
    for user, item in log.filter(pl.col("user").is_in(USERS)).select("user", "item").rows():
        for other in users:
            if (item, other) in similar:
                expected[user, other] += similar[item, other]
    assert as_dict(rules, rules.neighbours(IDS)) == pytest.approx(expected, rel=1e-5)


def test_later_events_change_no_neighbours():
    log = log_of(4, False)
    changed = log.with_columns(item=pl.when(pl.col("time") < 100).then("item").otherwise("user"))
    first, second = (Rules.of(prepared(e, NO_SPLIT).pipeline, 100 * SECOND) for e in (log, changed))
    found = as_dict(first, first.neighbours(IDS))
    assert len(found) > 20
    assert found == pytest.approx(as_dict(second, second.neighbours(IDS)))


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]])
def test_whether_users_repeat(columns):
    log = log_of(5, False).select(columns)
    assert Rules.of(prepared(log, NO_SPLIT).pipeline).has_repeats
    assert not Rules.of(prepared(log.unique(["user", "item"]), NO_SPLIT).pipeline).has_repeats


def test_a_limit_on_neighbours_keeps_each_users_highest():
    rules = Rules.of(prepared(log_of(3, False), NO_SPLIT).pipeline)
    every, few = rules.neighbours(IDS), rules.neighbours(IDS, np.array([3, 3, 5, 3]))
    assert len(few.users) < len(every.users) / 4
    assert as_dict(rules, few.best(3)) == as_dict(rules, every.best(3))
    assert np.count_nonzero(few.users == 2) >= 5


def test_neighbours_in_a_catalogue_too_large_for_a_slot_an_item():
    rules = Rules.of(prepared(log_of(3, False), NO_SPLIT).pipeline)
    # The known items all fall into two slots.
    items = np.arange(1000, 1000 + (len(rules.items) << 14))
    items[:: 1 << 14] = rules.items
    large = rules.over(pl.Series(items))
    assert as_dict(large, large.neighbours(IDS)) == as_dict(rules, rules.neighbours(IDS))
