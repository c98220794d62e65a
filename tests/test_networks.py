import itertools

import numpy as np
import polars as pl
import pytest
import torch
from logs import seen_before

import reclick
from reclick.networks import NETWORKS
from reclick.networks.attention import AttentionScorer, owners, segment_softmax
from reclick.networks.deepfm import pair_sum
from reclick.networks.layers import Dice


@pytest.fixture(scope="module")
def rows():
    return seen_before()


@pytest.fixture(scope="module", params=NETWORKS)
def trained(request, rows):
    return reclick.train(rows, model=request.param, epochs=3, batch_size=64)


def test_learns_whether_the_candidate_is_in_the_history(trained):
    assert trained.summary["test"]["auc"] > 0.95


def test_scores_a_row_whatever_its_batch(trained, rows):
    alone = [trained.predict(rows[at : at + 1])[0] for at in range(12)]
    np.testing.assert_allclose(alone, trained.predict(rows)[:12], atol=1e-5)


def test_survives_a_batch_of_empty_histories(trained, rows):
    empty = rows.head(5).with_columns(pl.col("item_history").list.head(0))
    assert (trained.predict(empty) < 0.5).all()
    assert trained.predict(rows.head(0)).shape == (0,)


def test_round_trips_through_a_folder(trained, rows, tmp_path):
    trained.save(tmp_path)
    np.testing.assert_array_equal(reclick.load(tmp_path).predict(rows), trained.predict(rows))


def test_owns_no_table(trained):
    tables = (torch.nn.Embedding, torch.nn.EmbeddingBag)
    assert not any(isinstance(module, tables) for module in trained._parts.networks[0].modules())


@pytest.mark.parametrize("network", NETWORKS)
def test_trains_under_the_paper_preset_on_batches_of_one(network, rows):
    options = {"model": network, "preset": "paper", "epochs": 1, "batch_size": 1}
    model = reclick.train(rows.head(30), valid=rows.tail(30), **options)
    assert model.summary["settings"]["embeddings"]["optimizer"] == "adam"
    assert np.isfinite(model.predict(rows)).all()


def test_dnn_ignores_the_order_of_a_history(rows):
    model = reclick.train(rows.head(500), epochs=1)
    backwards = rows.with_columns(pl.col("item_history").list.reverse())
    np.testing.assert_allclose(model.predict(backwards), model.predict(rows), atol=1e-5)


@pytest.mark.parametrize(("softmax", "factor"), [(True, 1), (False, 2)])
def test_din_on_a_history_said_twice(rows, softmax, factor):
    model = reclick.train(
        rows.head(500), model="din", epochs=1, settings={"network.softmax": softmax}
    )
    network, interests = model._parts.networks[0], []
    network.register_forward_pre_hook(
        lambda _, inputs: interests.append(network.interest(*inputs, 0))
    )
    model.predict(rows.head(20))
    model.predict(rows.head(20).with_columns(pl.concat_list("item_history", "item_history")))
    assert interests[0].any()
    torch.testing.assert_close(interests[1], factor * interests[0])


def test_din_needs_a_history(rows):
    with pytest.raises(reclick.InputError, match="din attends to a history"):
        reclick.train(rows.drop("item_history"), model="din")


def test_the_attention_shortcut_equals_the_plain_formula():
    scorer, owner = AttentionScorer(6, (8, 4), "sigmoid"), owners(torch.tensor([2, 0, 3]), 5)
    query, tokens = torch.randn(3, 6, requires_grad=True), torch.randn(5, 6, requires_grad=True)
    each = query[owner]
    plain = scorer.rest(
        scorer.first(torch.cat([each, tokens, each - tokens, each * tokens], dim=1))
    )
    results = [plain, scorer(query, tokens, owner)]
    torch.testing.assert_close(*results)
    inputs = [query, tokens, *scorer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), inputs) for r in results))


def test_a_ragged_softmax_is_a_softmax_for_each_row():
    scores = torch.tensor([[1000.0], [1001.0], [-1000.0], [-1002.0], [-999.0]])
    got = segment_softmax(scores, owners(torch.tensor([2, 0, 3]), 5), 3)
    torch.testing.assert_close(got, torch.cat([scores[:2].softmax(0), scores[2:].softmax(0)]))


def test_dice():
    dice, x = Dice(4), torch.randn(50, 4)
    gate = torch.sigmoid((x - x.mean(0)) / x.std(0, correction=0))
    torch.testing.assert_close(dice(x), gate * x)
    torch.nn.init.ones_(dice.slope)
    torch.testing.assert_close(dice(x), x)


@pytest.mark.parametrize("fields", [1, 2, 5])
def test_the_pair_sum_equals_the_double_loop(fields):
    v = torch.randn(3, fields, 4)
    pairs = [(v[:, i] * v[:, j]).sum(1) for i, j in itertools.combinations(range(fields), 2)]
    torch.testing.assert_close(pair_sum(v)[:, 0], sum(pairs, torch.zeros(3)))
