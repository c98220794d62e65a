"""A new feature takes one file and one line, and then works in every way to use a model."""

import numpy as np
import polars as pl
import pytest
from servers import serving
from times_shown import TimesShown

import reclick
from reclick.data.features import FEATURES

START = 1_700_000_000
PLAIN = {"history.length": 0, "columns.time_features": False, "signals": False}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FEATURES, "times-shown", TimesShown)


def shown_twice(users):
    """A user clicks an item the second time that it is shown. No ID says anything."""
    random = np.random.default_rng(users[0])
    rows = pl.DataFrame(
        {"user": np.repeat(users, 6), "item": random.integers(50, size=6 * len(users))}
    )
    first = rows.unique(maintain_order=True).with_row_index("at").with_columns(click=0)
    both = pl.concat([first, first.with_columns(click=1)]).sort("at", "click").drop("at")
    return both.with_columns(time=START + 100 * users[0] + pl.int_range(pl.len()))


def test_a_feature_with_state_reaches_train_predict_update_rank_and_export(tmp_path):
    log = shown_twice(range(300))
    model = reclick.train(log, epochs=2, settings=PLAIN)
    assert model.summary["test"]["auc"] > 0.99

    later = shown_twice(range(300, 330))
    asked = pl.DataFrame({"user": 300, "item": [later["item"][0], 99], "time": START + 10**6})
    assert model.predict(asked).max() < 0.5
    assert (model.predict(asked, events=later.head(1)) > 0.5).tolist() == [True, False]

    model.update(later)
    model.save(tmp_path / "model")
    expected = reclick.load(tmp_path / "model").predict(asked)
    assert (expected > 0.5).tolist() == [True, False]

    request = {
        "context": asked.drop("item").row(0, named=True),
        "candidates": asked["item"].to_list(),
    }
    unclicked = {"events": [{"item": 99, "time": START + 10**5, "click": 0}]}
    with serving(tmp_path / "model") as client:
        stored, told = (client.post("/rank", json=request | e).json() for e in ({}, unclicked))
    np.testing.assert_allclose([each["score"] for each in stored["items"]], expected, atol=1e-6)
    assert min(each["score"] for each in told["items"]) > 0.5

    reclick.export(tmp_path / "model", tmp_path / "export")
    exported = reclick.load_export(tmp_path / "export")
    np.testing.assert_allclose(exported.predict(asked), expected, atol=1e-5)


def test_sampled_negatives_get_their_own_items_numbers():
    users = np.tile(np.arange(200), 10)
    events = pl.DataFrame({"user": users, "item": users, "time": START + np.arange(2000)})
    settings = PLAIN | {"embeddings.muted": "user,item"}
    assert (
        reclick.train(events, model="dnn", epochs=2, settings=settings).summary["test"]["auc"]
        > 0.99
    )
