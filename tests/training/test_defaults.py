"""The defaults that follow from the data."""

import numpy as np
import polars as pl
import pytest
from logs import events_with_taste

import reclick
from reclick.api.dataset import DataSet
from reclick.training.plans import defaults

EVENTS = events_with_taste(2000, users=40)
NARROW, WIDE = ((64, 32), 0.003), ((200, 80), 0.001)


def chosen(log, **given):
    return DataSet(log).prepare([given])[1]


def mlp_of(log, **given):
    settings = chosen(log, **given)
    return settings.network.hidden, settings.learning_rate


def news(rows=12_000):
    """An article comes every 150 clicks and is read for a while. A few others are read once."""
    random, time = np.random.default_rng(0), np.arange(rows)
    item = (time // 150 - random.geometric(0.3, rows)).clip(0)
    item = np.where(random.random(rows) < 0.03, rows + time, item)
    return pl.DataFrame({"user": random.integers(600, size=rows), "item": item, "time": time})


@pytest.mark.parametrize("log", [EVENTS, reclick.simulate(2000)], ids=["events", "impressions"])
def test_timed_signals_get_a_narrow_mlp_unless_the_user_or_the_size_says_otherwise(
    log, monkeypatch
):
    assert mlp_of(log) == mlp_of(log, model="dnn") == NARROW
    assert mlp_of(log, network={"hidden": 7}, learning_rate=0.01) == ((7,), 0.01)
    assert mlp_of(log, model="din") == mlp_of(log, signals=False) == WIDE
    assert mlp_of(log, preset="paper") == WIDE
    monkeypatch.setattr(defaults, "_MOST_ROWS_OF_A_NARROW_MLP", 1000)
    assert mlp_of(log) == WIDE


def test_ids_are_hidden_more_often_where_most_items_are_new():
    assert chosen(news()).embeddings.unknown_rate == 0.2
    assert chosen(EVENTS).embeddings.unknown_rate == 0.002
    assert chosen(news(), embeddings={"unknown_rate": 0}).embeddings.unknown_rate == 0


def test_articles_that_came_after_training_get_onto_the_lists():
    def ndcg(**settings):
        model = reclick.train(news(), epochs=1, batch_size=100, settings=settings)
        return model.summary["test"]["catalogue_ndcg"]

    assert ndcg() > max(ndcg(embeddings={"unknown_rate": 0.002}) + 0.1, 0.55)
