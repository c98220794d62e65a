from collections import Counter
from itertools import compress

import numpy as np
import polars as pl
import pytest
from logs import NO_SPLIT, decoded, events_with_taste, item_table, prepared, random_events

import reclick
from reclick import InputError
from reclick.arrays.groups import by_group
from reclick.data.batches.negatives import Pool, Sampler
from reclick.data.store.split import TEST, TRAIN, VALID


def negatives(ready, *names, count=5):
    samples = ready.samples[TRAIN].with_negatives(count, [0])
    rows = zip(*(decoded(ready, samples, name) for name in names), strict=True)
    return [row for row, label in zip(rows, samples.labels[:, 0], strict=True) if not label]


def test_a_negative_has_its_own_items_attributes():
    events = events_with_taste(2000).with_columns(shelf=pl.col("item") % 7)
    drawn = negatives(prepared(events, NO_SPLIT, join=item_table()), "item", "category", "shelf")
    assert len(drawn) == 10_000
    assert all((category, shelf) == (f"c{item % 10}", item % 7) for item, category, shelf in drawn)


def test_users_who_never_repeat_get_none_of_their_positives():
    events = random_events(600, 20, 60).unique(["user", "item"], maintain_order=True)
    drawn = negatives(prepared(events, NO_SPLIT), "user", "item")
    assert len(drawn) == 5 * len(events)
    assert set(drawn).isdisjoint(events.select("user", "item").rows())


def test_users_who_repeat_get_anything_but_that_moments_items():
    events = random_events(900, 3, 12).with_columns(pl.col("time") // 10)
    ready = prepared(events, NO_SPLIT)
    samples = ready.samples[TRAIN].with_negatives(5, [0])
    times = events["time"].gather(samples.rows)
    rows = list(
        zip(decoded(ready, samples, "user"), decoded(ready, samples, "item"), times, strict=True)
    )
    chosen, drawn = ({*compress(rows, each)} for each in (samples.positive, ~samples.positive))
    assert drawn.isdisjoint(chosen)
    assert {row[:2] for row in drawn} == {row[:2] for row in chosen}


@pytest.mark.parametrize(("sampling", "share"), [("uniform", 0.01), ("popularity", 0.06)])
def test_how_often_a_popular_item_is_drawn(sampling, share):
    events = pl.DataFrame(
        {"user": range(5000), "item": [0] * 300 + [1 + i % 99 for i in range(4700)]}
    )
    drawn = negatives(prepared(events, {"negatives.sampling": sampling, **NO_SPLIT}), "item")
    assert Counter(drawn)[(0,)] / len(drawn) == pytest.approx(share, rel=0.2)


def test_a_nearly_full_block_gets_what_is_left_and_a_full_one_nothing():
    size = 1000
    barred = [(0, item) for item in range(size) if item not in (17, 999)]
    barred += [(1, item) for item in range(size)] + [(2, item) for item in range(1, size)]
    blocks, chosen = np.array(barred).T
    pool = Pool(size, np.arange(size, dtype=np.int32))
    sampler = Sampler.barring(pool, np.arange(3), by_group(blocks, 3), chosen)
    rows, items, _ = sampler.draw(np.arange(3), np.full(3, -1, np.int32), 50, [0])
    rows, items = rows[items >= 0], items[items >= 0]
    assert sampler.drawable.tolist() == [True, False, True]
    assert set(zip(rows.tolist(), items.tolist(), strict=True)) == {(0, 17), (0, 999), (2, 0)}
    assert len(rows) == 100


def test_a_log_with_nothing_left_to_draw():
    with pytest.raises(InputError, match="each user has every item"):
        prepared(pl.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 2]}))


@pytest.mark.parametrize(("redraw", "distinct"), [(True, 3), (False, 1)])
def test_training_negatives_are_fixed_or_redrawn(monkeypatch, redraw, distinct):
    draws, draw = set(), Sampler.draw

    def watched(self, *arguments):
        drawn = draw(self, *arguments)
        draws.update(zip(drawn.events, drawn.items, strict=True))
        return drawn

    monkeypatch.setattr(Sampler, "draw", watched)
    settings = {"negatives.redraw": redraw, "signals": False, **NO_SPLIT}
    reclick.train(random_events(500), epochs=3, settings=settings)
    assert len(draws) / 500 - 1 == pytest.approx(distinct, abs=0.05)


def test_held_out_negatives_do_not_depend_on_the_training_seed():
    first, second = (prepared(random_events(), {"seed": seed}).samples for seed in (1, 2))
    for part in (VALID, TEST):
        np.testing.assert_array_equal(first[part].items, second[part].items)


def test_more_held_out_negatives_keep_the_training_ratio():
    samples = prepared(random_events(), {"negatives.held_out": 20}).samples[VALID]
    positive = samples.labels[:, 0] == 1
    assert np.bincount(samples.groups).tolist() == [21] * 600
    assert samples.weights[~positive].sum() == pytest.approx(samples.weights[positive].sum())


def test_with_hard_negatives_users_count_alike_and_older_events_less():
    events = random_events(2000, 20).with_columns(time=1_700_000_000 + 600 * pl.col("time"))
    events = events.with_columns(user=pl.col("user") ** 2 // 40)
    ready = prepared(events, {"negatives.sampling": "hard", **NO_SPLIT})
    weights = ready.samples[TRAIN].weights
    age = (pl.col("time").quantile(0.995, "higher") - pl.col("time")).clip(0) * 1e6
    age /= ready.pipeline.max_age
    expected = 0.5 ** (age / 3) / pl.len().over("user", age.floor())
    np.testing.assert_allclose(weights, events.select(expected / expected.mean())[:, 0], rtol=1e-4)
    assert (prepared(events, NO_SPLIT).samples[TRAIN].weights == 1).all()


def test_labelled_negatives_are_never_replaced(clicks):
    samples = prepared(clicks, {"negatives.count": 3, **NO_SPLIT}).samples[TRAIN]
    assert samples.with_negatives(3, [0]).labels[:, 0].tolist() == clicks["label"].to_list()


def test_events_can_be_validated_on_labelled_rows():
    valid = pl.DataFrame({"user": [1, 1], "item": [11, 12], "label": [1, 0]})
    ready = prepared(events_with_taste(2000), valid=valid)
    assert decoded(ready, ready.samples[VALID], "item") == [11, 12]


@pytest.mark.parametrize(
    ("items", "sampling"),
    [(30, "uniform"), (2000, "uniform"), (50_000, "uniform"), (2000, "popularity")],
)
def test_a_log_with_no_signal_gives_auc_one_half(items, sampling):
    events = random_events(16_000, 400, items)
    if sampling == "popularity":
        events = events.with_columns(pl.col("item") ** 3 // items**2)
    events = events.with_columns(
        spend=pl.col("item") + pl.col("time") / 1e5, aisle=pl.col("item") % 9
    )
    options = {"negatives.sampling": sampling, "split.test": 0.3, "history": 10}
    options |= {"negatives.count": 1, "catch_up": False, "metric": "auc"}
    model = reclick.train(events, epochs=2, batch_size=256, settings=options)
    assert model.summary["test"]["auc"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("name", ["negatives.count", "negatives.held_out"])
def test_more_negatives_than_memory_holds_are_refused(name):
    with pytest.raises(InputError, match=f"{name}.*1,?000,?000\\b"):
        reclick.train(random_events(), settings={name: 10**9})
