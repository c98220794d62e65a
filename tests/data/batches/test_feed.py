import numpy as np
import polars as pl
import pytest
from logs import NO_SPLIT, events_with_taste, prepared

from reclick.data.batches import feed, order
from reclick.data.store.split import TRAIN


@pytest.fixture(scope="module")
def events():
    """Each can be told by its weight, which rises with its time."""
    log = events_with_taste(3000).with_columns(weight=pl.col("time") + 1)
    return prepared(log.sample(fraction=1, shuffle=True, seed=0), NO_SPLIT).samples[TRAIN]


@pytest.fixture(params=["one window", "many windows, on another thread"])
def windows(request, monkeypatch):
    if request.param != "one window":
        monkeypatch.setattr(order, "WINDOW", 700)
        monkeypatch.setattr(order, "RUN", 64)
        monkeypatch.setattr(feed, "FEWEST_ROWS_TO_WORK_AHEAD", 0)


def feed_of(samples, **options):
    usual = {"negatives": 2, "batch_size": 90, "by_users": False, "order_seed": [1]}
    return feed.Feed(samples, negatives_seed=[0], **usual | options)


def content(batch):
    lists = [each.expanded()[:2] for each in batch.ids.values()]
    return [np.asarray(part).tolist() for each in lists for part in each], batch.weights.tolist()


@pytest.mark.usefixtures("windows")
@pytest.mark.parametrize("options", [{}, {"by_users": True}])
def test_a_pass_has_each_event_once_before_its_negatives_and_resumes_anywhere(events, options):
    whole = feed_of(events, **options)
    batches = list(whole.batches())
    assert (len(batches), sum(batch.size for batch in batches)) == (whole.steps, whole.rows)
    weights = np.concatenate([batch.weights for batch in batches]).reshape(3000, 3)
    np.testing.assert_array_equal(np.sort(weights[:, 0]), np.sort(events.weights))
    assert (weights == weights[:, :1]).all()
    assert all((batch.labels.reshape(-1, 3) == [1, 0, 0]).all() for batch in batches)
    for first in (1, 37, whole.steps - 1, whole.steps):
        resumed = feed_of(events, **options).batches(first)
        assert list(map(content, resumed)) == list(map(content, batches[first:]))


@pytest.mark.usefixtures("windows")
def test_rows_are_shuffled_or_go_from_old_to_new():
    times = np.arange(3000)
    rows = prepared(events_with_taste(3000).with_columns(weight=times + 1), NO_SPLIT).samples[TRAIN]
    weights = np.concatenate([batch.weights[::3] for batch in feed_of(rows).batches()])
    assert abs(np.corrcoef(times, weights)[0, 1]) < 0.4
    assert np.mean(np.diff(weights) > 0) == pytest.approx(0.5, abs=0.05)


def test_ranking_gets_whole_users_with_their_negatives(events):
    seen = []
    for batch in feed_of(events, by_users=True).batches():
        pairs = set(zip(batch.users.codes, batch.ids["user"].values, strict=True))
        assert len(pairs) == len(batch.users.weights) == np.count_nonzero(batch.users.weights)
        seen += [user for _, user in pairs]
    assert sorted(seen) == list(range(1, 151))


def test_a_shared_history_is_packed_once_and_means_the_same(events):
    plain, shared = (next(feed_of(events, share_lists=each).batches()) for each in (False, True))
    assert content(plain) == content(shared)
    assert plain.ids["item_history"].owners is None
    assert len(plain.ids["item_history"].values) == 3 * len(shared.ids["item_history"].values)
    np.testing.assert_array_equal(plain.ages["item_history"](), shared.ages["item_history"]())


@pytest.mark.parametrize("options", [{}, {"by_users": True}, {"share_lists": True}])
@pytest.mark.parametrize("sampling", ["uniform", "hard"])
@pytest.mark.parametrize("numbers", [1, 20_000, 1 << 25])
def test_drawing_ahead_changes_no_batch(monkeypatch, options, sampling, numbers):
    monkeypatch.setattr(feed, "_NUMBERS_DRAWN_AHEAD", numbers)
    found = prepared(events_with_taste(600), NO_SPLIT | {"negatives.sampling": sampling})
    samples, widths = found.samples[TRAIN], found.pipeline.own_widths
    plain, ahead = feed_of(samples, **options), feed_of(samples, widths=widths, **options)

    def whole(batch):
        return content(batch), batch.dense, batch.labels, batch.corrections, batch.users

    def made(each):
        runs = [(whole(batch), bounds) for batch, bounds in (run() for run in each.runs(2, 3))]
        return runs, list(map(whole, each.batches(1)))

    assert sum(widths.values()) > 10
    np.testing.assert_equal(made(ahead), made(plain))
