"""The same rows, kept in another way, give the same scores or a message that names the cause."""

import warnings

import numpy as np
import polars as pl
import pytest
from logs import NO_SPLIT, prepared

import reclick
from reclick import InputError
from reclick.data.state.encoder import Buckets
from reclick.data.store.split import TEST, TRAIN, VALID

PRICES = [0.1, 4.99, 9.99, 19.99, 29.99, 49.99]


def trained(log):
    with warnings.catch_warnings(action="ignore"):
        return reclick.train(log, epochs=1, batch_size=64)


@pytest.mark.parametrize("fitted", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("scored", [pl.Float32, pl.Float64])
def test_a_number_and_its_float32_copy_share_a_bucket(fitted, scored):
    buckets = Buckets.fit(pl.Series(PRICES, dtype=fitted).cast(pl.Float64), 32)
    rows = buckets.encode(pl.Series(PRICES, dtype=scored).cast(pl.Float64))
    assert rows.tolist() == [1, 2, 3, 4, 5, 6]


def test_numbers_that_float32_would_merge_keep_their_own_buckets():
    numbers = pl.Series([0, 1e-60, 1e-50, 20240131, 20240132, 1e39, 1e40], dtype=pl.Float64)
    assert Buckets.fit(numbers, 32).encode(numbers).tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_a_float32_rating_at_the_threshold_is_a_positive():
    ratings = pl.Series([3.3, 3.2] * 20, dtype=pl.Float32)
    log = pl.DataFrame({"user": range(40), "item": [1, 2, 3, 4] * 10, "rating": ratings})
    ready = prepared(log, NO_SPLIT | {"columns.label": "rating", "columns.threshold": 3.3})
    assert ready.whole.labels.tolist() == [1, 0] * 20


def test_dots_that_may_mark_thousands_are_refused_until_the_mark_is_stated():
    prices = np.random.default_rng(0).integers(100, 3000, 600)
    plain = pl.DataFrame({"price": prices, "click": prices > 1500})
    dotted = plain.with_columns(price=pl.Series([f"{p:,}".replace(",", ".") for p in prices]))
    model = trained(plain)
    for use in (model.predict, prepared):
        with pytest.raises(InputError, match="where the dot may mark decimals or thousands"):
            use(dotted)
    stated = model.predict(dotted, settings={"read.decimal": "comma"})
    np.testing.assert_array_equal(stated, model.predict(plain))


@pytest.mark.parametrize("form", ["{:.3f}", "{:g}"])
def test_fractions_with_three_decimals_are_read_as_they_are(form):
    amounts = np.arange(1000, 4000, 7) / 1000
    log = pl.DataFrame({"price": [*map(form.format, amounts)], "click": amounts > 2})
    np.testing.assert_array_equal(prepared(log, NO_SPLIT).whole.frame["price"], amounts)


@pytest.mark.parametrize("name", ["date", "seen"])
def test_a_time_under_another_name_is_pointed_out(model, clicks, name):
    rows = (
        clicks.head(20)
        .rename({"timestamp": name})
        .with_columns(pl.datetime(2024, 1, 5).alias(name))
    )
    with pytest.warns(UserWarning, match=f"has '{name}', but the model reads .* 'timestamp'"):
        model.predict(rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(rows.drop(name))
    assert not [each for each in caught if "reads its times" in str(each.message)]


def noise(rows, values):
    random = np.random.default_rng(0)
    columns = {name: random.integers(values, size=rows) for name in ("user", "item")}
    return pl.DataFrame(columns | {"click": random.random(rows) < 0.4})


def pairs_by_part(ready):
    return [set(ready.rows[p].decoded(["user", "item"]).rows()) for p in (TRAIN, VALID, TEST)]


def test_rows_that_were_logged_twice_stay_in_one_part():
    log = noise(1000, 500).unique(["user", "item"], maintain_order=True)
    ready = prepared(pl.concat([log, log.head(300)]))
    assert sum(map(len, pairs_by_part(ready))) == len(log)
    assert len(ready.rows[TEST]) == pytest.approx(130, abs=20)
    assert any(note.startswith("300 rows repeat another row") for note in ready.notices.notes)


@pytest.mark.parametrize("values", [4, 40])
def test_rows_that_are_equal_by_chance_are_split_one_by_one(values):
    ready = prepared(noise(1000, values))
    train, _, test = pairs_by_part(ready)
    assert train & test
    assert not [note for note in ready.notices.notes if "repeat another row" in note]
