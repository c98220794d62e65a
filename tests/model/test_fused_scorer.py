"""The compiled scoring of `dnn` against the network's own."""

import copy
import gc
from unittest import mock

import numpy as np
import polars as pl
import pytest
import torch
from logs import NO_SPLIT, events_with_taste, funnel, item_table

import reclick
from reclick.kernels.lanes import HAS_AVX2
from reclick.model import fused_scorer
from reclick.model.fused_scorer import FusedScorer

pytestmark = pytest.mark.skipif(not HAS_AVX2, reason="The compiled scoring needs AVX2.")

BASE = NO_SPLIT | {"schedule": "direct", "epochs": 1, "embeddings.init_scale": 0.5, "model": "dnn"}
VARIANTS = [
    {},
    {"network.products": False, "network.activation": "sigmoid"},
    {"embeddings.dim": 5, "network.hidden": "17,33", "network.pooling": "mean"},
    {"embeddings.dim": 40, "network.hidden": "", "signals": False},
]


@pytest.fixture(params=[1, 3], autouse=True)
def _threads(request):
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(1)


def both_ways(model, score):
    """The kernel's scores, the network's, and whether the kernel folded each of its batches."""
    model._drop_caches()
    with mock.patch.object(fused_scorer, "score", wraps=fused_scorer.score) as kernel:
        ours = score()
    model._drop_caches()
    with mock.patch.object(FusedScorer, "of", return_value=None):
        theirs = score()
    return ours, theirs, {len(call.args[1].owners) > 0 for call in kernel.call_args_list}


@pytest.mark.parametrize("settings", VARIANTS)
def test_rows_get_the_scores_of_the_network(clicks, settings):
    tags = pl.concat_list(pl.col("item") % 5, pl.col("user") % 3).list.head(pl.col("item") % 3)
    rows = clicks.head(1500).with_columns(tags=tags)
    model = reclick.train(rows, settings=BASE | settings)
    ours, theirs, folded = both_ways(model, lambda: model.predict(rows))
    assert folded == {False}
    assert np.std(np.asarray(theirs)) > 0.005
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("settings", VARIANTS)
def test_folding_each_users_history_changes_no_score(settings):
    model = reclick.train(events_with_taste(60), join=item_table(), settings=BASE | settings)
    ours, theirs, folded = both_ways(model, lambda: model.recommend(k=30).sort("user", "item"))
    assert True in folded
    assert ours["user", "item"].equals(theirs["user", "item"])
    np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-5)


def test_each_outcome_gets_its_own_score():
    rows = funnel(400).drop("spend")
    model = reclick.train(rows, label="click,buy", settings=BASE)
    ours, theirs, folded = both_ways(model, lambda: model.predict(rows))
    assert folded == {False}
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_copy_does_not_read_the_weights_of_the_original(clicks):
    model = reclick.train(rows := clicks.head(300), settings=BASE)
    before, twin = model.predict(rows), copy.deepcopy(model)
    for each in model._state.networks[0].parameters():
        each.detach().zero_()
    del model
    gc.collect()
    np.testing.assert_array_equal(twin.predict(rows), before)


def test_other_layers_are_left_to_the_network(clicks):
    model = reclick.train(rows := clicks.head(300), settings=BASE | {"network.batch_norm": True})
    assert both_ways(model, lambda: model.predict(rows))[2] == set()


@pytest.mark.filterwarnings("ignore:Column .* has drifted")
@pytest.mark.parametrize("hidden", ["200,80", "64,32"])
def test_equal_rows_get_equal_scores_however_many_they_are(hidden):
    random = np.random.default_rng(0)
    columns = {f"field{at}": random.integers(5, size=300) for at in range(26)}
    rows = pl.DataFrame(columns | {"label": random.integers(2, size=300)})
    model = reclick.train(rows, settings=BASE | {"network.hidden": hidden})
    for at in range(4):
        scores = [model.predict(rows[[at] * count]) for count in (1, 60, 100, 500)]
        assert len(np.unique(np.concatenate(scores))) == 1
