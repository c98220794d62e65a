"""Rows without a user."""

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, NO_SPLIT, decoded, events_with_taste, prepared, random_events

import reclick
from reclick.data import TRAIN


def with_guests(events):
    return events.with_columns(user=pl.when(pl.int_range(pl.len()) % 3 > 0).then("user"))


def test_they_are_trained_on_and_share_no_history():
    ready = prepared(with_guests(events_with_taste()), NO_SPLIT)
    samples = ready.samples[TRAIN]
    users, histories = (decoded(ready, samples, name) for name in ("user", "item_history"))
    assert (len(users), users.count(None)) == (8000, 2667)
    assert not any(past for user, past in zip(users, histories, strict=True) if user is None)
    assert "2,667 of the 8,000 rows examined have no user" in ready.notices.notes[0]


def test_a_guest_bars_only_the_item_of_that_event():
    events = pl.DataFrame({"user": [1, 2, None, None, None], "item": [0, 1, 1, 2, 3]})
    samples = prepared(events, NO_SPLIT).samples[TRAIN].with_negatives(200, [0])
    drawn = [set(samples.items[(samples.rows == row) & ~samples.positive]) for row in range(5)]
    assert drawn == [{0, 1, 2, 3} - {own} for own in events["item"]]


@pytest.mark.parametrize("dropped", [[], ["time"]])
def test_they_give_no_negative_away(dropped):
    model = reclick.train(
        with_guests(random_events(items=1500)).drop(dropped), epochs=2, **FEW_STEPS
    )
    assert model.summary["test"]["auc"] == pytest.approx(0.5, abs=0.05)


def test_such_a_model_is_saved_updated_and_recommends(tmp_path):
    events = with_guests(events_with_taste())
    reclick.train(events.head(6000), epochs=2, **FEW_STEPS).save(tmp_path)
    model = reclick.load(tmp_path)
    assert model.evaluate(events.tail(2000))["catalogue_ndcg"] > 0.2
    model.update(events.tail(2000))
    assert model.recommend(k=1)["user"].null_count() == 0
    guest, stranger = (model.predict([{"user": user, "item": 5}]) for user in (None, "new"))
    np.testing.assert_array_equal(guest, stranger)


@pytest.mark.parametrize("word", [0, -1, "anonymous", "(not set)"])
def test_a_placeholder_is_no_user(word):
    events = events_with_taste(3000).with_columns(pl.col("user") + 1)
    log = with_guests(events).with_columns(pl.col("user").cast(type(word)).fill_null(word))
    model = reclick.train(log, epochs=1, **FEW_STEPS)
    assert (
        f"1,000 of the 3,000 rows examined have no user, or {word}."
        in model.summary["data"]["notes"][0]
    )
    guest, stranger = (model.rank({"user": user}, [5, 6])["score"] for user in (word, None))
    np.testing.assert_array_equal(guest, stranger)
    assert not prepared(events_with_taste(3000)).pipeline.schema["user"].missing
