from dataclasses import replace

import numpy as np
import pytest
from logs import NO_SPLIT, events_with_taste, prepared

import reclick
from reclick import arrays
from reclick.data.batches.feed import Feed
from reclick.data.batches.thinning import thinned
from reclick.data.pipeline import event_weights
from reclick.data.store.split import TRAIN

WEIGHTS = np.tile(np.float32([0, 0.25, 1, 2, 5]), 600)


@pytest.fixture(scope="module")
def events():
    samples = prepared(events_with_taste(3000), NO_SPLIT).samples[TRAIN]
    return replace(samples, weights=WEIGHTS, weight_floor=2.0)


def feed_of(samples, **options):
    usual = {"negatives": 2, "batch_size": 90, "by_users": False, "order_seed": [1]}
    return Feed(samples, negatives_seed=[0], **usual | options)


def test_each_event_keeps_its_share_of_the_loss_on_average(events):
    shares = np.zeros(len(events))
    for seed in range(400):
        samples, taken = thinned(events, [seed])
        assert len(taken) == 600 * (0.125 + 0.5 + 1 + 1)
        assert samples.weights[taken].mean() == pytest.approx(1)
        shares[taken] += samples.weights[taken] / len(taken) / 400
    np.testing.assert_allclose(shares, WEIGHTS / WEIGHTS.sum(), rtol=0.35)


def test_blocks_do_not_change_which_events_are_taken(events, monkeypatch):
    whole = thinned(events, [3])[1]
    monkeypatch.setattr(arrays, "BLOCK", 77)
    np.testing.assert_array_equal(thinned(events, [3])[1], whole)


def test_a_thinned_pass_knows_its_rows_and_resumes_anywhere(events):
    feed = feed_of(events, batch_size=lambda rows: rows // 25)
    batches = list(feed.batches())
    assert (len(batches), sum(each.size for each in batches)) == (25, 3 * 1575)
    assert (feed.steps, feed.rows) == (25, 3 * 1575)
    for resumed, batch in zip(feed.batches(9), batches[9:], strict=True):
        np.testing.assert_array_equal(resumed.dense, batch.dense)


def test_a_ranking_loss_gets_every_event_of_a_user(events):
    assert feed_of(events, by_users=True).rows == 3 * 3000


def test_only_the_first_training_is_thinned(monkeypatch):
    monkeypatch.setattr(event_weights, "_FEWEST_EVENTS", 100)
    log, split = events_with_taste(3000).sort("time"), {"split.valid": 0, "split.test": 0}
    model = reclick.train(log[:2000], epochs=1, settings=split)
    assert model.summary["passes"][0]["rows"] < 0.8 * 9 * 2000
    model.update(log[2000:], force=True)
    assert model.summary["passes"][0]["rows"] == 9 * 1000


@pytest.mark.parametrize(
    ("weights", "floor"),
    [([1.0] * 100_000, 1), ([0.0, 0, 0, 4] * 50_000, 4), ([0.0, 0, 0, 4] * 1000, 0.1)],
    ids=["equal weights", "a quarter counts", "a small log"],
)
def test_the_floor_follows_the_spread_of_the_weights(weights, floor):
    assert event_weights.weight_floor(np.float32(weights)) == pytest.approx(floor)
