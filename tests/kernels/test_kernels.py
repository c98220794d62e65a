"""Each fast path beside plain PyTorch in float64, which never takes one."""

import copy
import functools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from banks import all_lookups, batch_of, fresh, random_batch, train_step
from torch.nn import functional
from torch.testing import assert_close

from reclick.arrays.ragged import Ids
from reclick.embeddings import Field, Lookup, NumbaBank, TorchBank
from reclick.kernels import threads
from reclick.kernels.mlp import fused_mlp
from reclick.kernels.scans import last_states
from reclick.kernels.updates import decay, draw_uniform
from reclick.networks import precision
from reclick.networks.deepfm import pair_sum
from reclick.networks.dien import DIENSettings, EvolvingInterest
from reclick.networks.din import DINSettings, WeightedTokens
from reclick.networks.layers import MLPSettings, plain_layers
from reclick.networks.mimn import MemoryInterest, MIMNSettings
from reclick.networks.recurrence import Steps


@pytest.fixture(params=[1, 3])
def thread_count(request, monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr(threads, "_LEAST_SECONDS_A_TASK", 1e-12)
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def with_biases(module):
    for each in module.parameters():
        if each.dim() == 1:
            torch.nn.init.normal_(each, std=0.3)
    return module


def assert_same_values_and_gradients(module, fast, plain, *inputs):
    found = []
    for each, run, kind in ((module, fast, torch.float32), (copy.deepcopy(module), plain, float)):
        given = [one.to(kind, copy=True).requires_grad_() for one in inputs]
        out = run(each.to(kind), *given)
        slopes = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(kind)
        leaves = [*given, *each.parameters()]
        found.append([out, *torch.autograd.grad(out, leaves, slopes, materialize_grads=True)])
    assert_close(*found, check_dtype=False, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
@pytest.mark.parametrize(
    ("rows", "inputs", "hidden", "outputs"),
    [(1, 1, (), 1), (65, 7, (33, 17), 3), (401, 112, (200, 80), 1), (200, 531, (300, 5, 9), 2)],
)
def test_the_fused_mlp_equals_its_layers(thread_count, activation, rows, inputs, hidden, outputs):
    torch.manual_seed(0)
    mlp = with_biases(MLPSettings(hidden=hidden, activation=activation).mlp(inputs, outputs))
    x = torch.randn(rows, inputs)

    def fast(mlp, x):
        return fused_mlp(x, *plain_layers(list(mlp)))

    assert_same_values_and_gradients(mlp, fast, lambda mlp, x: mlp(x), x)
    with torch.no_grad():
        scored = fast(mlp, x)
    assert torch.equal(scored, fast(mlp, x))


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_the_fused_mlp_keeps_a_nan_visible_and_bears_huge_inputs(activation):
    mlp = MLPSettings(activation=activation).mlp(4, 1)
    x = torch.tensor([[0, torch.nan, 0, 0], [1e6, -1e6, 0, 0]])
    out = fused_mlp(x, *plain_layers(list(mlp)))
    assert_close(out, mlp.double()(x.double()).float(), equal_nan=True, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("other", [{"dropout": 0.5}, {"batch_norm": True}, {"activation": "dice"}])
def test_other_layers_are_left_to_pytorch(other):
    assert plain_layers(list(MLPSettings(**other).mlp(4, 1))) == ([], False)


def test_a_hook_on_a_layer_is_still_called():
    mlp, seen = MLPSettings().mlp(4, 1), []
    mlp[0].register_forward_hook(lambda *_: seen.append(1))
    mlp(torch.zeros(500, 4))
    assert seen == [1]


@pytest.mark.parametrize("softmax", [True, False])
@pytest.mark.parametrize(
    ("width", "hidden", "activation"),
    [(32, (80, 40), "relu"), (5, (9,), "sigmoid"), (3, (), "relu")],
)
@pytest.mark.parametrize("lengths", [[0, 1, 7, 0, 300, 50, 2, 0], [0, 0], [3]])
def test_fused_attention_equals_the_tensor_code(
    thread_count, softmax, width, hidden, activation, lengths
):
    torch.manual_seed(0)
    settings = DINSettings(
        softmax=softmax, attention_hidden=hidden, attention_activation=activation
    )
    lists = Ids(np.zeros(sum(lengths), np.int32), np.cumsum([0, *lengths]))
    assert_same_values_and_gradients(
        with_biases(WeightedTokens(width, settings)),
        lambda interest, query, tokens: interest.fused(query, tokens, lists).values,
        lambda interest, query, tokens: interest(query, tokens, torch.tensor(lengths)).values,
        torch.randn(len(lengths), width) / 2,
        torch.randn(sum(lengths), width) / 2,
    )


@pytest.mark.parametrize("augru", ["paper", "authors-code"])
@pytest.mark.parametrize("width", [32, 5, 19])
@pytest.mark.parametrize("lengths", [[0, 1, 7, 0, 130, 2, 0], [1], [3, 0, 5, 1] * 40])
def test_fused_dien_equals_the_tensor_code(thread_count, augru, width, lengths):
    torch.manual_seed(0)
    lists = Ids(np.zeros(sum(lengths), np.int32), np.cumsum([0, *lengths]))
    steps = Steps(np.array(lengths), torch.device("cpu"))

    def with_its_loss(read):
        def run(interest, query, tokens):
            torch.manual_seed(2)
            output = read(interest, query, tokens)
            return output.values + output.auxiliary_losses["next_event"]

        return run

    assert_same_values_and_gradients(
        with_biases(EvolvingInterest(width, DIENSettings(augru=augru))),
        with_its_loss(lambda interest, query, tokens: interest.fused(query, tokens, lists)),
        with_its_loss(lambda interest, query, tokens: interest(query, tokens, steps)),
        torch.randn(len(lengths), width) / 2,
        torch.randn(sum(lengths), width) / 2,
    )


@pytest.mark.parametrize(
    ("width", "given"),
    [(32, {}), (5, {"slots": 3, "induction": False}), (19, {"slots": 7, "utilization_weight": 0})],
)
@pytest.mark.parametrize("lengths", [[0, 1, 7, 0, 30, 2, 0], [1], [0, 0], [3, 0, 5, 1] * 40])
def test_fused_mimn_equals_the_tensor_code(thread_count, width, given, lengths):
    torch.manual_seed(0)
    steps = Steps(np.array(lengths), torch.device("cpu"))

    def with_its_loss(output):
        return output.values + 100 * output.auxiliary_losses["utilization"]

    assert_same_values_and_gradients(
        with_biases(MemoryInterest(width, MIMNSettings(**given))),
        lambda interest, *inputs: with_its_loss(interest.fused(*inputs, np.array(lengths))),
        lambda interest, *inputs: with_its_loss(interest(*inputs, steps)),
        torch.randn(len(lengths), width) / 2,
        torch.randn(sum(lengths), width) / 2,
    )


def test_a_traced_step_clamps_breaks_ties_and_bears_large_values_as_pytorch_does():
    def step(state, token):
        first = functional.one_hot(token.clamp(-1, 1).argmax(dim=1), 3).type_as(token)
        spread = (100 * token).softmax(dim=1) + functional.softplus(40 * token)
        return state[1], state[0] * first + token.clamp(-1, 1) - spread

    def fast(_, start, tokens):
        return torch.cat(last_states(step, (start, 2 * start), tokens, np.array([2, 2])))

    def plain(_, start, tokens):
        by_step = tokens.view(2, 2, 3).unbind(dim=1)
        return torch.cat(functools.reduce(step, by_step, (start, 2 * start)))

    tokens = torch.tensor([[0.5, 3, 2], [-4, -3, -2], [2, 0.1, 2.01], [0, 0, 0.2]])
    assert_same_values_and_gradients(torch.nn.Identity(), fast, plain, torch.randn(2, 3), tokens)


def test_a_step_that_cannot_be_traced_says_what_it_used():
    with pytest.raises(NotImplementedError, match="cannot use cos"):
        last_states(lambda _, x: (x.cos(),), [torch.zeros(1, 2)], torch.ones(1, 2), np.array([1]))


@pytest.mark.parametrize(
    ("has_it", "given", "hidden", "rows", "is_rounded"),
    [
        (True, "auto", (400, 400), 256, True),
        (False, "auto", (400, 400), 256, False),
        (True, "float32", (400, 400), 256, False),
        (True, "auto", (200, 80), 256, False),
        (True, "auto", (400, 400), 100, False),
    ],
)
def test_auto_is_bfloat16_for_a_wide_mlp_on_a_cpu_that_has_it(
    has_it, given, hidden, rows, is_rounded, monkeypatch
):
    monkeypatch.setattr(precision, "HAS_BFLOAT16", has_it)
    monkeypatch.setattr("reclick.networks.layers.HAS_AVX2", True)
    torch.manual_seed(0)
    mlp, x = MLPSettings(hidden=hidden).mlp(160, 1), torch.randn(rows, 160)
    with precision.mixed_precision(given, torch.device("cpu")):
        found = mlp(x)
    exact = mlp(x)
    assert found.dtype == torch.float32
    assert torch.equal(found, exact) != is_rounded
    assert_close(found, exact, atol=0.03, rtol=0)
    slopes = [torch.autograd.grad(each.sum(), mlp[0].weight)[0] for each in (found, exact)]
    assert (slopes[0] - slopes[1]).norm() < 0.1 * slopes[1].norm()


def test_candidates_that_share_a_history_score_as_with_a_copy_each(thread_count):
    interest, owners = with_biases(WeightedTokens(8, DINSettings())), np.array([0, 0, 1, 2, 2, 2])
    shared = Ids(np.arange(9, dtype=np.int32), np.array([0, 4, 4, 9]), owners)
    query, tokens, copied = torch.randn(6, 8), torch.randn(9, 8), shared.expanded()
    expected = interest(query, tokens[copied.values], torch.tensor(copied.offsets).diff())
    got = interest.fused(query, tokens, shared).values
    assert_close(got, expected.values)
    with pytest.raises(ValueError, match="not trained on"):
        got.sum().backward()


@pytest.mark.parametrize("openmp", [True, False])
def test_tasks_run_side_by_side_and_a_failure_comes_back(openmp, monkeypatch, request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(2)
    if not openmp:
        monkeypatch.setattr(threads, "_openmp", lambda: None)
    meeting = threading.Barrier(2, timeout=30)
    threads.run_all([meeting.wait] * 2, 2)
    with pytest.raises(ZeroDivisionError):
        threads.run_all([lambda: 1, lambda: 1 / 0], 2)


def test_uniform_draws_are_even_and_unrelated():
    first, second = np.empty((2, 1 << 18), np.float32)
    draw_uniform(first, (1, 2), 2.0)
    draw_uniform(second, (1, 3), 2.0)
    assert np.histogram(first, 16, (-1, 1))[0] == pytest.approx(len(first) / 16, rel=0.03)
    between = np.corrcoef([first[:-16], second[:-16], first[1:-15], first[16:]])
    assert np.abs(between - np.eye(4)).max() < 0.01


def test_the_fused_pair_sum_equals_the_formula():
    def run(_, fields):
        return pair_sum(fields)

    assert_same_values_and_gradients(torch.nn.Identity(), run, run, torch.randn(9, 5, 3))


@pytest.mark.parametrize("width", [1, 16, 40])
@pytest.mark.parametrize("optimizer", ["rowwise-adagrad", "adam"])
def test_a_bank_gives_the_reference_on_any_number_of_threads(thread_count, width, optimizer):
    lookups, random = all_lookups(width), np.random.default_rng(0)
    lookups["users"] = Lookup((Field("friends", "user"),), width, "sqrt")
    banks = [fresh(kind, lookups, optimizer=optimizer) for kind in (NumbaBank, TorchBank)]
    for step in range(3):
        friends = Ids(random.integers(5000, size=640, dtype=np.int32), np.arange(0, 641, 10))
        batch = batch_of(**random_batch(random).ids, friends=friends)
        assert_close(*(train_step(b, lookups, batch, step)[0] for b in banks), rtol=1e-4, atol=1e-4)
    assert_close(*(bank.state_dict() for bank in banks), rtol=1e-4, atol=1e-4)


def test_kernels_follow_numbas_target_and_not_the_host():
    program = "from reclick.kernels.lanes import HAS_AVX2, LANES; print(HAS_AVX2, LANES)"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    assert subprocess.check_output([sys.executable, "-c", program], env=generic) == b"False 8\n"


@pytest.mark.parametrize("columns", [1, 16, 32])
def test_a_row_whose_gradients_were_tiny_decays_to_zero(columns):
    weights, state = np.ones((1, 16), np.float32), np.full((1, columns), 1e-42, np.float32)
    decay(weights, state, np.zeros((1, 1), np.float32), np.zeros(1, np.int32), 1, 1, 0, 1.0)
    assert not weights.any()
