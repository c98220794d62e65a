import numpy as np
import pytest

from reclick.data import Picks


@pytest.mark.parametrize("k", [0, 1, 3, 20, 10**12])
@pytest.mark.parametrize("distinct", [2, 10, 10**6])
def test_the_best_are_those_of_a_stable_sort(k, distinct):
    random = np.random.default_rng(distinct)
    users = np.repeat(np.arange(60), random.integers(70, size=60))
    scores = random.integers(distinct, size=len(users)) - distinct / 2
    scores[random.integers(len(users), size=60)] = [np.inf, -np.inf] * 30
    picks = Picks(users, np.arange(len(users)), scores)
    by_user = [picks.items[users == user].tolist() for user in range(60)]
    wanted = [at for own in by_user for at in sorted(own, key=lambda at: -scores[at])[:k]]
    assert picks.best(k).items.tolist() == wanted
    assert picks.among_best(k).items.tolist() == sorted(wanted)


def test_a_score_that_is_no_number_comes_last():
    picks = Picks(np.zeros(4, int), np.arange(4), np.array([np.nan, -1, np.nan, 2]))
    assert picks.best(3).items.tolist() == [3, 1, 0]


def test_pairs_are_left_out():
    picks = Picks(np.array([0, 0, 1, 2]), np.array([5, 1, 1, 9]), np.ones(4))
    assert picks.without(np.array([1, 7, 1 << 32 | 1])).items.tolist() == [5, 9]
    assert picks.without(np.empty(0, np.int64)).items.tolist() == [5, 1, 1, 9]
