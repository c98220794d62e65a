"""A GPU's bank against the reference. Without a GPU, Triton's interpreter runs its kernels."""

import numpy as np
import pytest
import torch
from banks import ITEM, PAST, USER, all_lookups, batch_of, fresh, random_batch, train_step

from reclick.arrays.ragged import Ids
from reclick.embeddings import Lookup, TorchBank
from reclick.kernels import gpu
from reclick.kernels.updates import draw_uniform

pytest.importorskip("triton")

from reclick.embeddings.triton_bank import TritonBank
from reclick.kernels.gpu.draws import uniform

CLOSE = {"rtol": 1e-4, "atol": 1e-4, "check_device": False}


def assert_steps_alike(device, lookups, batches, **settings):
    banks = [fresh(kind, lookups, device, **settings) for kind in (TritonBank, TorchBank)]
    for step, batch in enumerate(batches):
        torch.testing.assert_close(
            *(train_step(b, lookups, batch, step)[0] for b in banks), **CLOSE
        )
    torch.testing.assert_close(*(bank.state_dict() for bank in banks), **CLOSE)


@pytest.mark.parametrize(
    ("width", "settings"),
    [
        (16, {}),
        (3, {"lazy_l2": 900, "strengths": {"user": 0}}),
        (20, {"staleness": 2, "batch_l2": 50, "muted": ["user"]}),
        (5, {"optimizer": "adagrad", "lazy_l2": 900, "batch_l2": 50}),
        (8, {"optimizer": "adagrad", "staleness": 2}),
        (6, {"optimizer": "adam", "lazy_l2": 900}),
        (4, {"optimizer": "adam", "staleness": 2, "batch_l2": 50}),
    ],
)
def test_its_steps_equal_the_references(width, settings, triton_device):
    random = np.random.default_rng(0)
    batches = [random_batch(random, 9, longest) for longest in (6, 0, 70, 3)]
    assert_steps_alike(triton_device, all_lookups(width), batches, **settings)


def test_rows_may_share_their_lists(triton_device):
    lookups = {name: each for name, each in all_lookups(8).items() if each.pooling}
    plain = random_batch(np.random.default_rng(0), 12)
    shared = plain.ids["past"]._replace(owners=np.arange(12) // 3)
    assert_steps_alike(triton_device, lookups, [batch_of(**plain.ids | {"past": shared})])


def test_adam_leaves_alone_the_rows_that_no_lookup_read(triton_device):
    lookups, random = {"last": Lookup((PAST,), 4, newest=1)}, np.random.default_rng(0)
    batches = [random_batch(random, 8) for _ in range(3)]
    assert_steps_alike(triton_device, lookups, batches, optimizer="adam", learning_rate=0.1)


def test_a_row_may_be_wider_than_a_tile(triton_device):
    batch = batch_of(item=Ids(np.array([3, 5, 3], np.int32)))
    assert_steps_alike(triton_device, {"item": Lookup((ITEM,), 1100)}, [batch, batch])


def test_a_lookup_may_have_no_fields_or_no_gradient(triton_device):
    lookups = {"none": Lookup((), 4), "user": Lookup((USER,), 4), "item": Lookup((ITEM,), 4)}
    batch, states = random_batch(np.random.default_rng(0), 8), []
    for kind in (TritonBank, TorchBank):
        bank = fresh(kind, lookups, triton_device, staleness=2)
        slopes = {name: torch.ones_like(e) for name, e in bank.lookup(lookups, batch).items()}
        bank.step(lookups, batch, slopes | {"user": None})
        states.append(bank.state_dict())
    torch.testing.assert_close(*states, **CLOSE)


@pytest.mark.parametrize("keys", [(1, 0), (2**32 - 5, 2**31 + 7)])
def test_it_draws_the_very_numbers_that_a_cpu_draws(keys, triton_device):
    expected = np.empty(3000, np.float32)
    draw_uniform(expected, keys, 0.02)
    got = uniform(torch.empty(3000, device=triton_device), keys, 0.02)
    np.testing.assert_array_equal(got.cpu(), expected)


def test_a_gpu_without_a_c_compiler_goes_on_without_triton(monkeypatch):
    from triton.runtime import driver

    def no_compiler(_):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(type(driver), "active", property(no_compiler))
    with pytest.warns(UserWarning, match="no effect.*Failed to find C compiler"):
        assert not gpu._works_on.__wrapped__(torch.device("cuda"))


@pytest.mark.parametrize(("value", "is_used"), [("1", True), ("0", False), ("", False)])
def test_the_kernels_wait_to_be_asked_for(value, is_used, monkeypatch):
    monkeypatch.setattr(gpu, "_works_on", lambda _: True)
    monkeypatch.setenv("RECLICK_TRITON", value)
    assert [gpu.runs_on(torch.device(name)) for name in ("cuda", "cpu")] == [is_used, False]
