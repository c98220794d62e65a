"""The compiled steps against autograd's."""

import copy
from unittest import mock

import numpy as np
import polars as pl
import pytest
import torch
from logs import NO_SPLIT, events_with_taste, funnel, item_table

import reclick
from reclick.kernels.lanes import HAS_AVX2
from reclick.training import trainer
from reclick.training.fused import stepper
from reclick.training.fused.stepper import FusedStepper

pytestmark = pytest.mark.skipif(not HAS_AVX2, reason="The compiled steps need AVX2.")

BASE = NO_SPLIT | {
    "schedule": "direct",
    "epochs": 1,
    "batch_size": 70,
    "embeddings.init_scale": 0.2,
}


@pytest.fixture(scope="module")
def logs(clicks):
    tags = pl.concat_list(pl.col("item") % 5, pl.col("user") % 3).list.head(pl.col("item") % 3)
    rows = clicks.head(400).with_columns(tags=tags, weight=pl.col("item") % 4 / 2)
    gaps = funnel(400).with_columns(like=pl.when(pl.col("user") % 3 > 0).then(pl.col("item") % 2))
    return {
        "rows": {"data": rows},
        "few users": {"data": rows.with_columns(user=pl.col("user") % 5)},
        "events": {"data": events_with_taste(60), "join": item_table()},
        "outcomes": {"data": gaps.drop("spend"), "label": "click,buy,like"},
    }


@pytest.fixture(params=[1, 3])
def threads(request):
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(1)


def trained(log, settings, fused):
    """Every tensor of the model, its losses, and whether autograd took a step."""
    chosen = FusedStepper.of if fused else lambda *_: None
    with (
        mock.patch.object(FusedStepper, "of", chosen),
        mock.patch.object(trainer, "take_step", wraps=trainer.take_step) as autograd,
    ):
        model = reclick.train(**log, settings=BASE | settings)
    state = model._state
    tensors = copy.deepcopy(state.dense_tensors() | state.bank(0).state_dict())
    return tensors, [each["train_loss"] for each in model.summary["passes"]], autograd.called


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize(
    ("log", "settings"),
    [
        ("rows", {}),
        ("rows", {"embeddings.lazy_l2": 30, "embeddings.strengths": {"user": 3}}),
        ("rows", {"embeddings.staleness": 2, "embeddings.optimizer": "adagrad"}),
        ("rows", {"embeddings.muted": "user,item", "network.products": False}),
        ("rows", {"embeddings.dim": 5, "network.hidden": "16,33", "network.pooling": "mean"}),
        ("rows", {"embeddings.optimizer": "adam", "network.hidden": "", "batch_size": 250}),
        ("rows", {"model": "deepfm", "embeddings.l2": 0.05, "embeddings.dim": 40}),
        ("outcomes", {"outcomes.weight.like": 3, "outcomes.after.buy": "click"}),
        ("outcomes", {"outcomes.after.buy": "none"}),
        ("rows", {"loss": "smooth-auc", "loss.bce_mix": 2, "loss.tau": 0.3}),
        ("rows", {"loss": "smooth-auc", "loss.on": "probabilities", "loss.bce_mix": 0}),
        ("rows", {"loss": "smooth-auc", "loss.bce_warmup": 1, "loss.final_tau": 0.1, "epochs": 3}),
        ("rows", {"loss": "bpr", "model": "deepfm", "loss.bce_mix": 0.1}),
        ("few users", {"loss": "smooth-auc"}),
        ("few users", {"loss": "bpr", "loss.bce_mix": 0.1, "embeddings.lazy_l2": 10}),
        ("events", {"loss": "smooth-auc"}),
        ("events", {"loss": "bpr", "loss.bce_mix": 0.1, "model": "deepfm"}),
        ("events", {"embeddings.lazy_l2": 10}),
        ("events", {"embeddings.muted": "user,item,category"}),
        ("events", {"model": "deepfm", "signals": False, "embeddings.muted": "category"}),
    ],
)
def test_the_same_weights_moments_and_losses(logs, log, settings):
    """Adam's first moment is a running mean of the gradients, so those are compared too."""
    (ours, losses, fell_back), (theirs, expected, _) = (
        trained(logs[log], settings, fused) for fused in (True, False)
    )
    assert not fell_back
    assert losses == pytest.approx(expected, rel=1e-4)
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        # Adam turns the rounding of a gradient near 0 into a whole step.
        scale = float(tensor.abs().max()) if tensor.numel() else 0
        off = (ours[name] - tensor).abs() > 1e-3 * scale
        assert off.sum() <= 0.001 * off.numel(), name


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("loss", ["bce", "smooth-auc"])
def test_how_steps_are_cut_into_runs_changes_no_bit(logs, monkeypatch, loss):
    settings = {"embeddings.lazy_l2": 30, "epochs": 2, "loss": loss}
    whole = trained(logs["events"], settings, True)
    monkeypatch.setattr(trainer, "_FEWEST_ROWS_A_RUN", 150)
    monkeypatch.setattr(trainer, "_ROWS_A_ROUND", 0)
    cut = trained(logs["events"], settings, True)
    assert whole[1] == cut[1]
    for name, tensor in whole[0].items():
        assert torch.equal(tensor, cut[0][name]), name


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        ("rows", {"embeddings.lazy_l2": 30, "batch_size": 250, "network.hidden": "300,160"}),
        ("rows", {"model": "deepfm", "embeddings.staleness": 2}),
        ("outcomes", {}),
        ("events", {"loss": "smooth-auc"}),
    ],
)
def test_the_number_of_shares_changes_no_bit(logs, monkeypatch, log, settings):
    monkeypatch.setattr(stepper, "_LEAST_PRODUCTS_A_SHARE", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    found = []
    for count in (1, 2, 5):
        monkeypatch.setattr(stepper, "free_threads", lambda count=count: count)
        found.append(trained(logs[log], settings, True))
    for tensors, losses, _ in found[1:]:
        assert losses == found[0][1]
        assert all(torch.equal(tensor, found[0][0][name]) for name, tensor in tensors.items())


def test_one_thread_can_take_every_share(logs, monkeypatch):
    torch.set_num_threads(3)
    try:
        together = trained(logs["rows"], {}, True)
        in_turn = lambda tasks, _: [task() for task in tasks]  # noqa: E731
        monkeypatch.setattr("reclick.training.fused.stepper.run_all", in_turn)
        alone = trained(logs["rows"], {}, True)
    finally:
        torch.set_num_threads(1)
    assert all(torch.equal(tensor, alone[0][name]) for name, tensor in together[0].items())


@pytest.mark.parametrize(
    "settings",
    [
        {"network.dropout": 0.1},
        {"network.activation": "sigmoid"},
        {"embeddings.batch_l2": 1},
        {"embeddings.engine": "torch"},
        {"precision": "bfloat16"},
        {"loss": "mse"},
    ],
)
def test_autograd_takes_what_it_cannot(logs, settings):
    assert trained(logs["rows"], settings, True)[2]


def test_subnormal_numbers_are_kept_again_afterwards(logs):
    trained(logs["rows"], {}, True)
    assert np.float32(1e-38) / np.float32(100) > 0
