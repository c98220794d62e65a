"""The contract that every network keeps."""

import numpy as np
import polars as pl
import pytest
import torch
from logs import (
    FEW_STEPS,
    NO_SPLIT,
    in_history,
    newest_in_history,
    pairs_agree,
    parity_of_three,
    said_thrice,
)

import reclick
from reclick.embeddings import Bank
from reclick.losses import LOSSES
from reclick.networks import NETWORKS

pytestmark = pytest.mark.filterwarnings("ignore:.*own item")

# With no hidden layer and no products the head is linear, so only the mechanism can learn these.
LINEAR = {"network.hidden": []}
LINEAR_HEAD = LINEAR | {"network.products": False}
PATTERNS = {
    "dnn": (in_history, {}),
    "din": (in_history, LINEAR_HEAD | {"network.softmax": False}),
    "dien": (newest_in_history, {"network.products": False}),
    "mimn": (newest_in_history, {"network.products": False, "embeddings.init_scale": 0.3}),
    "adfm": (said_thrice, LINEAR_HEAD | {"network.recent": 1, "network.top_k": 3}),
    "deepfm": (pairs_agree, LINEAR),
    "fibinet": (pairs_agree, LINEAR),
    "onn": (pairs_agree, LINEAR),
    "dcnv2": (parity_of_three, LINEAR),
    "finalmlp": (pairs_agree, {"network.hidden": [16], "network.second_hidden": [16]}),
}
TRAINING = {"schedule": "direct", "epochs": 4, "batch_size": 128}
ALONE = {"learning_rate": 0.01, "signals": False, "catch_up": False}
"""Signals would find the patterns in the network's place."""


def test_there_are_ten():
    assert list(PATTERNS) == list(NETWORKS)[:10]


@pytest.mark.parametrize("network", PATTERNS)
def test_learns_a_pattern_that_needs_its_mechanism(network):
    pattern, settings = PATTERNS[network]
    model = reclick.train(pattern(), model=network, settings=settings | ALONE, **TRAINING)
    assert model.summary["test"]["auc"] > 0.93


@pytest.mark.parametrize(
    ("pattern", "network", "settings"),
    [
        (in_history, "dnn", LINEAR_HEAD),
        (newest_in_history, "din", {"network.newest": ()}),
        (said_thrice, "dnn", LINEAR_HEAD),
        (pairs_agree, "dnn", LINEAR),
        (parity_of_three, "deepfm", LINEAR),
    ],
)
def test_the_patterns_defeat_a_network_without_the_mechanism(pattern, network, settings):
    model = reclick.train(pattern(), model=network, settings=settings | ALONE, **TRAINING)
    assert model.summary["test"]["auc"] < 0.8


@pytest.fixture(scope="module")
def rows():
    return in_history(600).with_columns(vector=pl.concat_list(pl.col("user") / 7, 0.5))


@pytest.fixture(scope="module", params=PATTERNS)
def trained(request, rows):
    settings = {"network.top_k": 2} if request.param == "adfm" else {}
    return reclick.train(rows, model=request.param, epochs=1, settings=settings, **FEW_STEPS)


def test_scores_a_row_whatever_its_batch(trained, rows):
    alone = [trained.predict(rows[at : at + 1])[0] for at in range(6)]
    np.testing.assert_allclose(alone, trained.predict(rows)[:6], atol=1e-5)
    assert trained.predict(rows.head(0)).shape == (0,)


def test_round_trips_through_a_folder(trained, rows, tmp_path):
    trained.save(tmp_path)
    np.testing.assert_array_equal(reclick.load(tmp_path).predict(rows), trained.predict(rows))


@pytest.mark.parametrize("network", PATTERNS)
def test_survives_empty_histories_in_batches_of_one_under_the_paper_preset(network, rows):
    few = pl.concat([rows.head(10), rows[10:20].with_columns(pl.col("item_history").list.head(0))])
    model = reclick.train(
        few, valid=rows.tail(30), model=network, preset="paper", epochs=1, batch_size=1
    )
    assert np.isfinite(model.predict(few.tail(10))).all()


@pytest.mark.parametrize("network", PATTERNS)
def test_meda_resets_every_weight_that_belongs_to_an_id(network, rows, monkeypatch):
    after_reset, reset = [], Bank.reset

    def watched(bank, *how):
        reset(bank, *how)
        after_reset.append({name: t.clone() for name, t in bank.state_dict().items()})

    monkeypatch.setattr(Bank, "reset", watched)
    small = reclick.train(rows, model=network, epochs=2, keep="last", **FEW_STEPS)
    assert len(after_reset) == 2
    for name, trained in small._state.bank(0).state_dict().items():
        if name in ("period", "pass_rows"):
            continue
        bound = 0.01 if name.startswith("weights") else 0
        assert after_reset[1][name].abs().max() <= bound < trained.abs().max()
    # Nothing outside the bank grows with the number of IDs.
    more_ids = rows.with_columns(pl.col("user", "item") + 20 * (pl.int_range(pl.len()) % 3))
    large = reclick.train(more_ids, model=network, epochs=1, **FEW_STEPS)
    shapes = [[t.shape for t in m._state.networks[0].state_dict().values()] for m in (small, large)]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize("network", PATTERNS)
@pytest.mark.parametrize("loss", ["bpr", "smooth-auc", "mse", "ziln"])
def test_descends_under_every_loss(network, loss, rows):
    schedule = "meda" if (list(LOSSES).index(loss) + len(network)) % 2 else "direct"
    if LOSSES[loss].meaning == "value":
        rows = rows.with_columns(pl.col("label") * (2 + pl.int_range(pl.len()) % 7))

    def last_loss(rates):
        options = {"model": network, "loss": loss, "schedule": schedule, "batch_size": 50}
        model = reclick.train(rows, epochs=3, settings=NO_SPLIT | rates, **options)
        return model.summary["passes"][-1]["train_loss"]

    # The same batches, resets and dropout with the weights held still.
    still = last_loss({"learning_rate": 1e-12, "embeddings.learning_rate": 1e-12})
    trained = last_loss({"learning_rate": 0.01})
    assert trained < still - 0.05 * abs(still)


@pytest.mark.parametrize("network", ["din", "dien", "mimn", "adfm"])
def test_a_network_of_histories_needs_one(network, rows):
    with pytest.raises(reclick.InputError, match=f"{network} attends to a history"):
        reclick.train(rows.drop("item_history"), model=network)


@pytest.mark.parametrize("network", ["fibinet", "onn"])
def test_a_network_of_pairs_needs_two_fields(network, rows):
    with pytest.raises(reclick.InputError, match="pairs of embedded columns"):
        reclick.train(rows.select("label", "item"), model=network)


def test_dnn_sees_the_order_of_a_history_through_its_newest_events_alone(rows):
    model = reclick.train(rows, epochs=1, settings={"network.newest": (), "signals": False})
    backwards = rows.with_columns(pl.col("item_history").list.reverse())
    np.testing.assert_allclose(model.predict(backwards), model.predict(rows), atol=1e-5)
    usual = reclick.train(rows, epochs=1, settings={"signals": False})
    assert not np.allclose(usual.predict(backwards), usual.predict(rows), atol=1e-3)


def test_adfm_scores_without_its_adversary(rows):
    model = reclick.train(rows, model="adfm", epochs=1, settings={"network.top_k": 1})
    before = model.predict(rows)
    adversary = [
        p for name, p in model._state.networks[0].named_parameters() if "adversary" in name
    ]
    assert all(parameter.grad is not None for parameter in adversary[-2:])
    for parameter in adversary:
        torch.nn.init.normal_(parameter)
    np.testing.assert_array_equal(model.predict(rows), before)
