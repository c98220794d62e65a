"""Each rank's share of a batch, in one process. tests/distributed has the jobs themselves."""

import numpy as np
import pytest
from logs import random_events

import reclick
from reclick.api.dataset import DataSet
from reclick.data.batches.feed import Feed
from reclick.data.store.split import TRAIN, VALID
from reclick.ranks import Ranks
from reclick.ranks.shares import SharedFeed, to_score


def each_rank(count):
    return [type("Rank", (Ranks,), {"rank": rank, "count": count})() for rank in range(count)]


def rows_of(batches):
    columns = ((b.ids["user"].values, b.ids["item"].values, b.labels[:, 0]) for b in batches)
    return [row for each in columns for row in zip(*each, strict=True)]


@pytest.fixture(scope="module", params=["labelled", "events"])
def samples(request):
    data = reclick.simulate(701) if request.param == "labelled" else random_events(301, users=20)
    return DataSet(data).prepare([])[0].samples


@pytest.mark.parametrize("by_users", [False, True])
@pytest.mark.parametrize(("count", "batch_size"), [(1, 64), (2, 101), (5, 7)])
def test_the_ranks_shares_add_up_to_each_batch(samples, by_users, count, batch_size):
    how = {"batch_size": batch_size, "by_users": by_users, "negatives": 2}
    how |= {"negatives_seed": [1], "order_seed": [2]}
    feeds = [SharedFeed(samples[TRAIN], ranks, **how).batches() for ranks in each_rank(count)]
    for whole, *shares in zip(Feed(samples[TRAIN], **how).batches(), *feeds, strict=True):
        assert all(each.size and each.whole == whole.size for each in shares)
        counted = [each for each in shares if each.share]
        assert rows_of(counted) == rows_of([whole])
        assert [each.share for each in counted] == [each.size / whole.size for each in counted]
        if by_users:
            users = [set(each.ids["user"].values) for each in counted]
            assert sum(map(len, users)) == len(set().union(*users))
            weights = np.concatenate([each.users.weights * each.share for each in counted])
            np.testing.assert_allclose(weights, whole.users.weights, rtol=1e-6)


@pytest.mark.parametrize("rows", [2, 23])
def test_the_ranks_score_equally_many_rows_and_together_all(samples, rows):
    held_out = samples[VALID].head(rows)
    stretches = [to_score(held_out, ranks) for ranks in each_rank(4)]
    assert len(set(map(len, stretches))) == 1
    scored = rows_of(batch for each in stretches for batch in each.in_order(5))
    assert scored[:rows] == rows_of(held_out.in_order(5))
