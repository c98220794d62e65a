import numpy as np
import polars as pl
import pytest
from logs import NO_SPLIT, decoded, prepared

import reclick
from reclick import InputError
from reclick.data.state.encoder import UNKNOWN, Buckets, Scaler
from reclick.data.store.split import TRAIN, VALID

NASTY = [-3.0, -1.0, 0.0, None, float("inf"), float("-inf"), 1e18, 1e308, float("nan"), 2.5]


def test_vocabularies_come_from_training_rows_alone():
    train = pl.DataFrame({"label": [0, 1, 0], "item": ["a", "7", "a"]})
    valid = pl.DataFrame({"label": [0, 1, 0, 1], "item": ["c", None, "7.0", "a"]})
    ready = prepared(train, valid=valid)
    assert decoded(ready, ready.samples[VALID], "item") == [None, None, "7", "a"]
    assert ready.pipeline.unseen_shares(ready.rows[VALID]) == {"item": 0.5}
    rare = prepared(train, {"vocabulary.min_count": 2}, valid=valid)
    assert decoded(rare, rare.samples[TRAIN], "item") == ["a", None, "a"]


def test_buckets_keep_order_and_give_missing_values_their_own_row():
    numbers = pl.Series(np.random.default_rng(0).lognormal(size=3200))
    buckets = Buckets.fit(numbers, 32)
    rows = buckets.encode(numbers.sort())
    assert (np.diff(rows) >= 0).all()
    assert np.bincount(rows).tolist() == [0] + [100] * 32
    assert buckets.encode(pl.Series([None, -np.inf, np.inf])).tolist() == [UNKNOWN, 1, 32]


def test_a_common_zero_leaves_buckets_for_the_other_values():
    numbers = pl.Series([0.0] * 9800 + list(np.arange(1.0, 201)))
    rows = Buckets.fit(numbers, 32).encode(numbers)
    assert rows[0] not in rows[9800:]
    assert len(set(rows)) > 10


@pytest.mark.parametrize("fitted_on", [NASTY, [5.0, 5.0], [None, None]])
def test_scaled_numbers_are_bounded(fitted_on):
    scaled = Scaler.fit(pl.Series(fitted_on, dtype=pl.Float64)).encode(pl.Series(NASTY))
    assert np.abs(scaled).max() <= 6
    assert np.flatnonzero(scaled[:, 1]).tolist() == [3, 8]


@pytest.mark.parametrize("numbers", ["buckets", "scaled"])
def test_nasty_numbers_train_and_survive_a_save(numbers, tmp_path):
    frame = pl.DataFrame({"x": NASTY * 40, "label": [0, 0, 0, 1, 1, 0, 1, 1, 1, 0] * 40})
    with pytest.warns(reclick.ReclickWarning, match="gives away"):
        model = reclick.train(frame, epochs=3, settings={"encoding.numbers": numbers})
    model.save(tmp_path)
    assert reclick.load(tmp_path).evaluate(frame)["auc"] > 0.95


def test_a_given_history_keeps_its_newest_events():
    frame = pl.DataFrame({"y": [0, 1, 0], "item": [1, 2, 3], "item_history": [[], [3], [1, 2, 3]]})
    ready = prepared(frame, {"history": 2, **NO_SPLIT})
    assert decoded(ready, ready.samples[TRAIN], "item_history") == [[], [3], [2, 3]]


def test_histories_of_the_same_events_must_stay_equally_long():
    train = pl.DataFrame({"y": [0, 1], "item": [1, 2], "brand": [1, 2]})
    train = train.with_columns(
        item_history=pl.Series([[1], []]), brand_history=pl.Series([[1], []])
    )
    with pytest.raises(InputError, match=r"row 2: column 'brand_history'.*equally long"):
        prepared(train, valid=train.with_columns(brand_history=pl.Series([[1], [2]])))


def test_a_vector_of_another_length_is_named():
    train = pl.DataFrame({"y": [0, 1], "image": [[0.5, 1.0], [0.1, 0.2]]})
    with pytest.raises(InputError, match=r"row 2: column 'image'.*this vector has 2"):
        prepared(train, valid=train.with_columns(image=pl.Series([None, [0.5]])))
