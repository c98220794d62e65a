"""The GPU's path. All but the last tests run it without one."""

import itertools

import numpy as np
import polars as pl
import pytest
import torch
from logs import events_with_taste, in_history, prepared
from waits import META, NoWaits

import reclick
from reclick.data.store.split import TRAIN
from reclick.embeddings import bank, transfer
from reclick.losses import base
from reclick.model import predictor
from reclick.model.devices import resolve_device
from reclick.model.settings import ModelSettings
from reclick.model.state import TrainingState
from reclick.networks import NETWORKS
from reclick.networks.precision import mixed_precision
from reclick.ranks import ALONE
from reclick.settings import resolve
from reclick.training.graphs.stepper import GraphStepper
from reclick.training.schedules.passes import repeated_passes
from reclick.training.tally import STEPS_BETWEEN_READS, Tally
from reclick.training.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("ignore:.*own item")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
DEVICES = [CPU, pytest.param(CUDA, marks=needs_gpu)]
EVERY_LAYER = {"network.activation": "dice", "network.batch_norm": True}
OWN = {"adfm": {"network.top_k": 1}, "din": {"network.attention_activation": "dice"}}
NETWORK_CASES = {
    name: {"model": name, **EVERY_LAYER, **OWN.get(name, {})} for name in list(NETWORKS)[:10]
}
CASES = {
    **NETWORK_CASES,
    **{loss: {"loss": loss} for loss in ("bpr", "smooth-auc", "mse", "ziln")},
    "adam": {"embeddings": {"optimizer": "adam", "lazy_l2": 30, "l2": 0.1}},
    "adagrad": {"embeddings": {"optimizer": "adagrad", "staleness": 2, "batch_l2": 5}},
    "dropout": {"network": {"activation": "prelu", "dropout": 0.1}, "embeddings.muted": ["user"]},
}


@pytest.fixture(scope="module")
def rows():
    return in_history(300).with_columns(
        pl.col("item_history").list.head(pl.int_range(pl.len()) % 4),
        vector=pl.concat_list(pl.col("user") / 7, 0.5),
    )


@pytest.fixture(scope="module")
def labelled(rows):
    return prepared(rows)


@pytest.fixture(scope="module")
def events():
    return prepared(events_with_taste(600, 20))


def started(ready, device, given):
    """A model's state, and the steps of its first pass."""
    # With this engine a CPU takes autograd's steps too, one at a time.
    engine = "torch" if device == CPU else "auto"
    settings = resolve(
        {
            "schedule": "direct",
            "batch_size": 64,
            "embeddings.engine": engine,
            "checkpoint_seconds": 0,
        },
        given,
    )
    state = TrainingState.blank(ready.pipeline, ModelSettings.part_of(settings), device)
    state.loss.fit(np.array([1.0, 2.0]), np.ones(2))
    state.add_network()
    trainer, plan = Trainer(state, settings), next(repeated_passes("direct"))
    feed = trainer.feed(plan, ready.samples[TRAIN])
    trainer.start(plan, feed)
    return state, trainer.steps(plan, feed)


def gradients_of_a_step(ready, device, given):
    state, steps = started(ready, device, given)
    next(steps)
    kept = [*state.dense_tensors().values(), *state.bank(0).state_dict().values()]
    assert {t.dtype for t in kept if t.is_floating_point()} == {torch.float32}
    gradients = [p.grad for p in state.networks[0].parameters() if p.grad is not None]
    return torch.cat([each.flatten() for each in gradients]).cpu()


def assert_bfloat16_is_near_float32(ready, device, given):
    full, mixed = (
        gradients_of_a_step(ready, device, given | {"precision": p, "embeddings.init_scale": 0.5})
        for p in ("float32", "bfloat16")
    )
    assert 0 < (mixed - full).norm() < 0.1 * full.norm()


@pytest.mark.parametrize(
    "waits",
    [
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x.unique(),
        lambda x: x.long().repeat_interleave(x.long()),
        lambda x: x + torch.ones(3).to(x.device),
        lambda x: x.copy_(torch.ones(3)),
        lambda x: x.__setitem__(x.long(), 1),
    ],
)
def test_the_guard_knows_a_wait(waits):
    with pytest.raises(RuntimeError), NoWaits():
        waits(torch.ones(3, device=META))


@pytest.mark.parametrize("case", CASES)
def test_no_step_waits_for_the_device(case, labelled):
    state, steps = started(labelled, META, CASES[case])
    with NoWaits():
        next(steps)
    assert state.bank(0).steps == 1


@pytest.mark.parametrize("network", ["dnn", "din"])
def test_nor_does_one_on_sampled_negatives(network, events):
    state, steps = started(events, META, {"model": network, "loss": "bpr"})
    with NoWaits():
        next(steps)
    assert state.bank(0).steps == 1


def test_a_batch_with_no_lists_is_sent_in_one_copy(rows):
    given = {"model": "deepfm", "embeddings.batch_l2": 5, "embeddings.staleness": 2}
    _, steps = started(prepared(rows.drop("item_history")), META, given)
    next(steps)
    with NoWaits() as guard:
        next(steps)
    assert guard.copies == 1


@pytest.mark.parametrize("case", ["dien", "adfm", "smooth-auc", "adagrad"])
def test_packed_copies_train_the_same_model(case, labelled, monkeypatch):
    def trained():
        state, steps = started(labelled, CPU, CASES[case] | {"embeddings.engine": "torch"})
        list(steps)
        return state.dense_tensors() | state.bank(0).state_dict()

    expected = trained()
    for module in (transfer, base):
        monkeypatch.setattr(module, "is_host", lambda _: False)
    torch.testing.assert_close(trained(), expected, rtol=0, atol=0)


def test_a_gpus_larger_batches_get_the_same_scores(model, monkeypatch):
    rows = reclick.simulate(9000, seed=2)
    expected = model.predict(rows)
    for module in (transfer, predictor):
        monkeypatch.setattr(module, "is_host", lambda _: False)
    np.testing.assert_allclose(model.predict(rows), expected, atol=1e-6)


def test_a_gpus_sweep_at_the_end_of_a_pass_equals_the_cpus(labelled, monkeypatch):
    def trained():
        state, steps = started(labelled, CPU, {"batch_size": 8})
        next(steps)
        state.bank(0).settle()
        return state.bank(0).state_dict()

    expected = trained()
    monkeypatch.setattr(bank, "is_host", lambda _: False)
    torch.testing.assert_close(trained(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("case", NETWORK_CASES)
def test_bfloat16_gives_nearly_the_gradients_of_float32(case, device, labelled):
    assert_bfloat16_is_near_float32(labelled, device, CASES[case])


@pytest.mark.parametrize("case", NETWORK_CASES)
def test_bfloat16_leaves_a_logit_its_digits(case, labelled):
    state, steps = started(labelled, CPU, CASES[case] | {"precision": "bfloat16"})
    logits = []
    state.networks[0].register_forward_hook(lambda *seen: logits.append(seen[-1].values))
    next(steps)
    assert (logits[0] != logits[0].bfloat16()).float().mean() > 0.9


def test_attention_over_sets_is_not_left_to_cudnn(labelled, monkeypatch):
    attend, allowed = torch.nn.functional.scaled_dot_product_attention, set()

    def watched(*tensors):
        allowed.add(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*tensors)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    next(started(labelled, CPU, CASES["adfm"])[1])
    assert allowed == {False}


def test_a_rank_takes_its_gpu_as_soon_as_the_device_is_chosen(monkeypatch):
    taken = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(ALONE, "take_gpu", lambda: taken.append(True))
    assert (resolve_device("cuda"), taken) == (CUDA, [True])


def test_din_trains_on_sampled_negatives_in_both_precisions(events):
    assert_bfloat16_is_near_float32(events, CPU, {"model": "din"})


@pytest.mark.parametrize(
    ("device", "capability", "is_mixed"),
    [(CPU, None, False), (CUDA, (7, 5), False), (CUDA, (8, 0), True)],
)
def test_auto_is_bfloat16_on_a_gpu_that_has_it(device, capability, is_mixed, monkeypatch):
    asked = []
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch, "autocast", lambda *how: asked.append(how))
    mixed_precision("auto", device)
    assert asked == [("cuda", torch.bfloat16)] * is_mixed


def test_a_gpus_losses_are_read_in_bulk_and_the_first_broken_one_is_named():
    class OnDevice(torch.Tensor):
        is_cpu = False

    tally = Tally(1.0, lambda loss, step: ValueError(f"{loss} in {step}"))
    losses = itertools.chain([2.0, 3.0, 1.0, np.inf], itertools.repeat(np.nan))
    steps = ((at, 10, torch.tensor(x).as_subclass(OnDevice)) for at, x in enumerate(losses))
    for step in itertools.islice(steps, 2):
        tally.add(*step)
    assert tally.read() == 51
    for step in itertools.islice(steps, STEPS_BETWEEN_READS - 1):
        tally.add(*step)
    with pytest.raises(ValueError, match="inf in 3"):
        tally.add(*next(steps))


@needs_gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("triton", ["0", "1"])
def test_cuda_reports_no_synchronisation(case, precision, triton, labelled, monkeypatch):
    monkeypatch.setenv("RECLICK_TRITON", triton)
    monkeypatch.setattr(GraphStepper, "of", lambda *_: None)
    state, steps = started(labelled, CUDA, CASES[case] | {"precision": precision})
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        next(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(table.weights.is_cuda for table in state.bank(0).tables.values())


@needs_gpu
@pytest.mark.parametrize("case", NETWORK_CASES)
@pytest.mark.parametrize("triton", ["0", "1"])
def test_a_model_from_a_gpu_scores_alike_on_the_cpu(case, triton, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("RECLICK_TRITON", triton)
    model = reclick.train(rows, settings=CASES[case], device="cuda", schedule="meda", epochs=2)
    model.save(tmp_path)
    on_cpu = reclick.load(tmp_path).predict(rows)
    np.testing.assert_allclose(on_cpu, model.predict(rows), atol=1e-4)


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_bfloat16_learns_as_well_as_float32(device):
    def auc(precision, where):
        settings = {"precision": precision, "learning_rate": 0.01, "network.hidden": [32]}
        how = {"schedule": "direct", "epochs": 3, "batch_size": 128, "device": str(where)}
        return reclick.train(in_history(), settings=settings, **how).summary["test"]["auc"]

    assert auc("bfloat16", device) > auc("float32", CPU) - 0.02 > 0.85
