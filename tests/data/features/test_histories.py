import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import FEW_STEPS, NO_SIGNALS, NO_SPLIT, decoded, events_with_taste, item_table, prepared

import reclick
from reclick import InputError
from reclick.data.store.split import TRAIN

IMPRESSION = st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(0, 8), st.integers(0, 1))
LIVE = NO_SIGNALS
"""With signals, a training row reads its history as of an earlier moment."""


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(IMPRESSION, max_size=40), st.integers(1, 5), st.integers(0, 2))
def test_a_history_is_the_newest_positives_strictly_before_its_row(rows, length, lag):
    rows = [*rows, (0, 0, 0, 0), (1, 1, 1, 1)]
    frame = pl.DataFrame(rows, schema=["user", "item", "time", "label"], orient="row")
    ready = prepared(frame, {"history": length, "history.lag": f"{lag}s", **LIVE, **NO_SPLIT})
    in_order = sorted(rows, key=lambda row: row[2])
    expected = [
        [i for u, i, t, label in in_order if u == user and label and t < time - lag][-length:]
        for user, _, time, _ in rows
    ]
    assert decoded(ready, ready.samples[TRAIN], "item_history") == expected


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30), st.integers(0, 5)), max_size=60),
    st.sampled_from(["time", "last", "random"]),
    st.integers(0, 9),
)
def test_no_history_holds_its_own_basket_a_later_time_or_a_later_part(drawn, method, seed):
    """Each event has an item of its own, by which it is known."""
    steady = [(user, time, 100 + time) for user in range(12) for time in range(0, 30, 3)]
    frame = pl.DataFrame(drawn + steady, schema=["user", "time", "basket"], orient="row")
    frame = frame.with_columns(item=pl.int_range(pl.len()))
    chosen = {"split.method": method, "split.seed": seed, "history": 200, **LIVE}
    ready = prepared(frame, chosen | {"columns.group": "basket"})
    part_of = {item: part for part, rows in ready.rows.items() for item in rows["item"]}
    events = frame.with_columns(began=pl.col("time").min().over("user", "basket")).rows()
    for part, samples in ready.samples.items():
        history = samples.by_row["item_history"]
        for row, item in enumerate(ready.rows[part]["item"]):
            user, *_, began = events[item]
            expected = [
                t for u, t, _, i, _ in events if u == user and t < began and part_of[i] <= part
            ]
            seen = history.times[history.starts[row] : history.stops[row]] // 10**6
            assert seen.tolist() == sorted(expected)


def test_a_basket_never_sees_itself():
    frame = pl.DataFrame(
        {"user": 1, "item": [1, 2, 3, 4], "time": [1, 2, 3, 4], "basket": [1, 1, 2, 2]}
    )
    ready = prepared(frame.vstack(frame.with_columns(pl.all() + 10)), LIVE | NO_SPLIT)
    assert decoded(ready, ready.samples[TRAIN], "item_history")[:4] == [[], [], [1, 2], [1, 2]]


def test_a_stated_order_stands_in_for_time():
    frame = pl.DataFrame({"user": [1, 2, 1, 1], "item": [5, 6, 7, 8]})
    assert not prepared(frame, NO_SPLIT).pipeline.schema.built
    ready = prepared(frame, {"history.ordered": True, **LIVE, **NO_SPLIT})
    assert decoded(ready, ready.samples[TRAIN], "item_history") == [[], [], [5], [5, 7]]


def test_attributes_follow_their_items_into_histories():
    ready = prepared(events_with_taste(300), NO_SPLIT, join=item_table())
    items, categories = (
        decoded(ready, ready.samples[TRAIN], f"{n}_history") for n in ("item", "category")
    )
    assert categories == [[f"c{item % 10}" for item in past] for past in items]
    assert any(items)


def test_training_histories_hold_no_held_out_event():
    frame = pl.DataFrame(
        {"user": np.arange(400) % 4, "item": np.arange(400), "time": np.arange(400)}
    )
    ready = prepared(frame, {"split.method": "random"})
    pasts = decoded(ready, ready.samples[TRAIN], "item_history")
    assert {item for past in pasts for item in past} <= set(ready.rows[TRAIN]["item"])


def test_a_long_history_is_stored_once():
    frame = pl.DataFrame(
        {"user": np.arange(10_001) // 10_000, "item": np.arange(10_001), "time": np.arange(10_001)}
    )
    history = prepared(frame, {"history": 1000, **NO_SPLIT}).samples[TRAIN].by_row["item_history"]
    assert len(history.values) == 10_001
    assert (history.stops - history.starts).max() == 1000


@pytest.fixture(scope="module")
def shop():
    given = {"join": item_table(), "model": "din", "epochs": 2, "settings": NO_SIGNALS}
    return reclick.train(events_with_taste(), **given)


def test_user_and_item_are_enough_to_score(shop):
    scores = shop.predict(
        pl.DataFrame({"user": ["3", "3", "new", "3", None], "item": [13, 14, 13, 999, None]})
    )
    assert np.isfinite(scores).all()
    assert scores[0] > 0.7 > 0.1 > scores[1]


def test_a_scored_row_with_a_time_sees_only_what_came_before(shop):
    row = pl.DataFrame({"user": [3], "item": [13]})
    future = pl.DataFrame({"user": 3, "item": [14] * 20, "time": range(9000, 9020)})
    at = {time: row.with_columns(time=time) for time in (0, 9000, 9500)}
    assert shop.predict(at[9000]) == shop.predict(row) != shop.predict(at[0])
    assert shop.predict(at[9000], events=future) == shop.predict(at[9000])
    assert shop.predict(at[9500], events=future) != shop.predict(at[9500])


def test_a_request_may_bring_the_events_of_a_new_user(shop):
    rows = pl.DataFrame({"user": "new", "item": [13, 14]})
    scores = shop.predict(rows, events=pl.DataFrame({"user": "new", "item": [24, 34, 44, 54] * 3}))
    assert scores[1] > scores[0] + 0.3


def test_events_that_the_model_has_are_not_doubled(shop):
    rows = events_with_taste().head(50).drop("time")
    np.testing.assert_array_equal(
        shop.predict(rows, events=events_with_taste()), shop.predict(rows)
    )


def test_a_newer_table_describes_new_items(shop):
    rows = pl.DataFrame({"user": 3, "item": [1000, 1001]})
    newer = pl.DataFrame({"item": [1000, 1001], "category": ["c3", "c4"]})
    scores = shop.predict(rows, join=newer)
    assert scores[0] > scores[1] + 0.3
    np.testing.assert_array_equal(
        shop.predict(rows.join(newer, on="item", maintain_order="left")), scores
    )


def test_a_model_that_carries_nothing_asks_for_it(tmp_path):
    events, rows = events_with_taste(1000), pl.DataFrame({"user": [3], "item": [13]})
    model = reclick.train(events, join=item_table(), epochs=1, settings={"carry": False})
    model.save(tmp_path)
    assert not [file for file in tmp_path.rglob("*") if file.stem in ("events", "items")]
    loaded = reclick.load(tmp_path)
    with pytest.raises(InputError, match="--events"):
        loaded.predict(rows)
    with pytest.raises(InputError, match="--join"):
        loaded.predict(rows, events=events)
    assert loaded.predict(rows, events=events, join=item_table()) == model.predict(rows)


def test_evaluate_says_when_newer_events_are_left_out_of_histories():
    events = events_with_taste(3000)
    given = {"valid": events[2400:2700], "epochs": 1, "settings": NO_SIGNALS, **FEW_STEPS}
    model = reclick.train(events[:2400], **given)
    with pytest.warns(reclick.ReclickWarning, match=r"300 newer rows.*--events"):
        model.evaluate(events[2700:])
    tested = reclick.train(events[:2400], test=events[2700:], **given).summary["test"]
    assert tested.items() <= model.evaluate(events[2700:], events=events[2700:]).items()
