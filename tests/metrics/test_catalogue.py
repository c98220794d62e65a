"""NDCG and recall of a top 20, by hand."""

from math import log2

import numpy as np
import pytest

from reclick.metrics.catalogue import Hits


def hits(places, wanted):
    found = np.zeros((len(places), 20), bool)
    for user, own in enumerate(places):
        found[user, own] = True
    return Hits(found, np.array(wanted))


def test_each_user_is_measured_against_the_best_list_for_them():
    found = hits([[0, 2], [], list(range(20))], wanted=[3, 1, 50])
    first = (1 + 1 / 2) / (1 + 1 / log2(3) + 1 / 2)
    assert found.metrics == pytest.approx(
        {"catalogue_ndcg": (first + 0 + 1) / 3, "catalogue_recall": (2 / 3 + 0 + 20 / 50) / 3}
    )
    assert found.intervals == {"catalogue_ndcg": None, "catalogue_recall": None}
    assert found.less(found)["catalogue_ndcg"]["verdict"] == "unknown"


@pytest.mark.parametrize("users", [400, 5000])
def test_the_interval_is_that_of_a_mean_over_users(users):
    is_hit = np.random.default_rng(0).random(users) < 0.3
    low, high = hits([[0] * int(each) for each in is_hit], [1] * users).intervals[
        "catalogue_recall"
    ]
    assert high - low == pytest.approx(2 * 1.96 * is_hit.std() / users**0.5, rel=0.12)


def test_a_small_steady_lead_is_clear_although_the_intervals_overlap():
    places = np.random.default_rng(0).integers(19, size=100)
    ahead, behind = (hits([[place + shift] for place in places], [1] * 100) for shift in (0, 1))
    assert ahead.intervals["catalogue_ndcg"][0] < behind.intervals["catalogue_ndcg"][1]
    assert ahead.less(behind)["catalogue_ndcg"]["verdict"] == "better"
    assert behind.less(ahead)["catalogue_ndcg"]["verdict"] == "worse"
    assert ahead.less(behind)["catalogue_recall"]["verdict"] == "within noise"
