"""A GPU's runs of steps against plain steps on the CPU. Only a GPU captures them as graphs."""

import copy
from unittest import mock

import numpy as np
import polars as pl
import pytest
import torch
from logs import NO_SPLIT, events_with_taste, funnel, in_history, item_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import reclick
from reclick.kernels import gpu
from reclick.training import trainer
from reclick.training.graphs import stepper

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
pytestmark = pytest.mark.filterwarnings("ignore:.*own item")

ROWS = 250 if HAS_GPU else 50
BASE = NO_SPLIT | {
    "schedule": "direct",
    "epochs": 1,
    "batch_size": ROWS // 7,
    "precision": "float32",
    "embeddings.init_scale": 0.2,
}


@pytest.fixture(scope="module")
def logs():
    rows = in_history(ROWS).with_columns(
        pl.col("item_history").list.head(pl.int_range(pl.len()) * 6 // ROWS),
        tags=pl.concat_list(pl.col("item") % 5, pl.col("user") % 3).list.head(pl.col("item") % 3),
        weight=pl.col("item") % 4 / 2,
    )
    return {
        "rows": {"data": rows},
        "events": {"data": events_with_taste(ROWS // 12, 4), "join": item_table()},
        "outcomes": {"data": funnel(ROWS * 4), "label": "click,buy,spend", "batch_size": ROWS},
    }


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(trainer, "_STEPS_A_RUN_FOR_A_GPU", 3)


def trained(log, settings, device):
    """Every tensor of the model, its losses, and whether a step was taken by itself."""
    with mock.patch.object(trainer, "take_step", wraps=trainer.take_step) as single:
        model = reclick.train(**log, settings=BASE | settings, device=str(device))
    state = model._state
    tensors = copy.deepcopy(state.dense_tensors() | state.bank(0).state_dict())
    losses = [each["train_loss"] for each in model.summary["passes"]]
    return {name: each.cpu() for name, each in tensors.items()}, losses, single.called


def assert_alike(ours, theirs):
    assert ours[1] == pytest.approx(theirs[1], rel=1e-4)
    assert ours[0].keys() == theirs[0].keys()
    for name, tensor in theirs[0].items():
        # A softmax ignores its last bias, so Adam moves that by the rounding of its gradient.
        if "scorer.rest" in name and "bias" in name:
            continue
        scale = float(tensor.abs().max()) if tensor.numel() else 0
        off = (ours[0][name] - tensor).abs() > 2e-3 * scale
        assert off.sum() <= 0.01 * off.numel(), name


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        ("rows", {"embeddings.staleness": 2, "embeddings.batch_l2": 3}),
        ("rows", {"model": "din", "network.softmax": False, "embeddings.l2": 0.05}),
        ("events", {"embeddings.lazy_l2": 10}),
        *(
            pytest.param(*case, marks=needs_gpu)
            for case in [
                ("rows", {"model": "din"}),
                ("rows", {"embeddings.optimizer": "adam", "schedule": "meda", "epochs": 2}),
                ("rows", {"embeddings.muted": "user,item", "network.activation": "dice"}),
                *(("rows", {"model": name}) for name in ("deepfm", "dcnv2", "fibinet", "finalmlp")),
                ("rows", {"model": "onn", "network.batch_norm": False}),
                ("events", {"model": "din", "network.softmax": False}),
                ("outcomes", {"model": "mmoe"}),
            ]
        ),
    ],
)
def test_the_same_weights_moments_and_losses(logs, log, settings, triton_device):
    with mock.patch.object(stepper, "_captured", wraps=stepper._captured) as captured:
        ours = trained(logs[log], settings, triton_device)
    assert (ours[2], captured.called) == (False, HAS_GPU)
    with mock.patch.object(gpu, "runs_on", return_value=False):
        assert_alike(ours, trained(logs[log], settings | {"embeddings.engine": "torch"}, "cpu"))


class Operations(TorchDispatchMode):
    """What a graph would hold: each operation, with its shapes and its plain numbers."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        given = tree_leaves((args, kwargs))
        fixed = [getattr(e, "shape", e) for e in given if isinstance(e, torch.Tensor | int | float)]
        self.seen.append((str(operation), fixed))
        return operation(*args, **(kwargs or {}))


@pytest.mark.skipif(HAS_GPU, reason="A GPU replays real graphs.")
@pytest.mark.parametrize(
    "network", ["dnn", "din", "deepfm", "dcnv2", "fibinet", "finalmlp", "mmoe", "onn"]
)
def test_later_steps_of_a_size_are_the_very_same_work(network, triton_device, monkeypatch):
    steps, run = [], stepper.GraphStepper._run

    def watched(*given):
        with Operations() as operations:
            run(*given)
        steps.append(operations.seen)

    monkeypatch.setattr(stepper.GraphStepper, "_run", watched)
    settings = {"model": network, "batch_size": 4, "cooldown": 1, "embeddings.lazy_l2": 3}
    trained({"data": in_history(12)}, settings, triton_device)
    first, second, third = steps
    assert second == third
    # NumPy's arrays become tensors by this one, and on a GPU each would then be copied.
    sent = [sum("lift_fresh" in name for name, _ in each) for each in (first, second)]
    assert sent[0] > sent[1]
    assert not any("_local_scalar_dense" in name for name, _ in second)


@needs_gpu
def test_graphs_of_two_sizes_take_turns_in_one_pool(triton_device, monkeypatch):
    monkeypatch.setattr(trainer, "_STEPS_A_RUN_FOR_A_GPU", 32)
    log, settings = {"data": in_history(410)}, {"batch_size": 21}
    with mock.patch.object(stepper, "_captured", wraps=stepper._captured) as captured:
        ours = trained(log, settings, triton_device)
    assert [call.args[1] is None for call in captured.call_args_list] == [True, False]
    assert_alike(ours, trained(log, settings | {"embeddings.engine": "torch"}, "cpu"))


@needs_gpu
@pytest.mark.usefixtures("triton_device")
def test_a_replay_drops_the_units_that_a_single_step_would(logs):
    settings = {"network.dropout": 0.3}
    replayed = trained(logs["rows"], settings, "cuda")
    assert_alike(replayed, trained(logs["rows"], settings | {"embeddings.engine": "torch"}, "cuda"))


@needs_gpu
@pytest.mark.usefixtures("triton_device")
def test_the_graphs_of_earlier_passes_keep_no_memory(logs):
    def reserved_after(epochs):
        trained(logs["rows"], {"epochs": epochs}, "cuda")
        return torch.cuda.memory_reserved()

    assert reserved_after(2) * 1.2 >= reserved_after(20)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "bpr"},
        {"model": "dien"},
        {"model": "din", "network.attention_activation": "dice"},
        {"embeddings.engine": "torch"},
    ],
)
def test_other_steps_are_taken_one_by_one(logs, settings, triton_device):
    _, losses, is_single = trained(logs["rows"], settings | {"batch_size": ROWS}, triton_device)
    assert is_single
    assert np.isfinite(losses).all()


def test_a_loss_that_breaks_is_named(logs, triton_device):
    with np.errstate(all="ignore"), pytest.raises(reclick.TrainingError, match="in step 2 of"):
        trained(logs["rows"], {"learning_rate": 1e30}, triton_device)
