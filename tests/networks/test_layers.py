"""Properties that follow from each network's equations."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from reclick.arrays.ragged import Slices
from reclick.networks import Field, Layout, memory
from reclick.networks.adfm import ADFMSettings, Level, newest_events
from reclick.networks.attention import AttentionScorer, owners, segment_softmax
from reclick.networks.dcnv2 import Cross
from reclick.networks.deepfm import pair_sum
from reclick.networks.dien import DIENSettings, EvolvingInterest
from reclick.networks.din import DINSettings, WeightedTokens
from reclick.networks.fibinet import Bilinear, FiBiNET, FiBiNETSettings
from reclick.networks.finalmlp import Fusion, Gate
from reclick.networks.groups import Groups
from reclick.networks.layers import Dice
from reclick.networks.mimn import MemoryInterest, MIMNSettings
from reclick.networks.onn import ONN, ONNSettings
from reclick.networks.recurrence import Steps

LENGTHS = torch.tensor([2, 0, 3])
CPU = torch.device("cpu")
LAYOUT = Layout(tuple(Field(name, name) for name in "abcd"), (), dense=0, dim=5, outputs=1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_the_attention_shortcut_equals_the_plain_formula():
    scorer, owner = AttentionScorer(6, (8, 4), "sigmoid"), owners(LENGTHS, 5)
    query, tokens = torch.randn(3, 6, requires_grad=True), torch.randn(5, 6, requires_grad=True)
    each = query[owner]
    plain = scorer.rest(
        scorer.first(torch.cat([each, tokens, each - tokens, each * tokens], dim=1))
    )
    results = [plain, scorer(query, tokens, owner)]
    assert_close(*results)
    inputs = [query, tokens, *scorer.parameters()]
    assert_close(*(torch.autograd.grad(result.square().sum(), inputs) for result in results))


def test_a_ragged_softmax_is_a_softmax_for_each_row():
    scores = torch.tensor([[1000.0], [1001.0], [-1000.0], [-1002.0], [-999.0]])
    got = segment_softmax(scores, owners(LENGTHS, 5), 3)
    assert_close(got, torch.cat([scores[:2].softmax(0), scores[2:].softmax(0)]))


@pytest.mark.parametrize(("softmax", "factor"), [(True, 1), (False, 2)])
def test_din_on_a_history_said_twice(softmax, factor):
    interest = WeightedTokens(4, DINSettings(softmax=softmax))
    query, tokens = torch.randn(3, 4), torch.randn(5, 4)
    once = interest(query, tokens, LENGTHS).values
    assert once.any(dim=1).tolist() == [True, False, True]
    assert_close(
        interest(query, tokens.repeat_interleave(2, dim=0), 2 * LENGTHS).values, factor * once
    )


def test_dice():
    dice, x = Dice(4), torch.randn(50, 4)
    assert_close(dice(x), torch.sigmoid((x - x.mean(0)) / x.std(0, correction=0)) * x)
    torch.nn.init.ones_(dice.slope)
    assert_close(dice(x), x)


def test_a_scan_runs_along_each_row_alone():
    tokens = torch.tensor([1.0, 2, 3, 4, 5, 6])[:, None]
    steps = Steps(np.array([2, 0, 3, 1]), CPU)
    (last,), each = steps.scan(lambda state, x: (10 * state[0] + x,), (torch.zeros(4, 1),), tokens)
    assert last[:, 0].tolist() == [12, 0, 345, 6]
    assert each[:, 0].tolist() == [1, 12, 3, 34, 345, 6]


@pytest.mark.parametrize(
    ("kind", "settings"), [(EvolvingInterest, DIENSettings()), (MemoryInterest, MIMNSettings())]
)
def test_recurrent_work_follows_the_tokens_and_not_the_longest_row(kind, settings):
    interest, counts = kind(8, settings), []
    for lengths in ([5] * 10, [41] + [1] * 9):
        with FlopCounterMode(display=False) as counter:
            interest(torch.randn(10, 8), torch.randn(50, 8), Steps(np.array(lengths), CPU))
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


def test_augru_at_attention_zero():
    hidden, projected = torch.randn(3, 4), torch.randn(3, 12)
    paper, code = (
        EvolvingInterest(4, DIENSettings(augru=form)) for form in ("paper", "authors-code")
    )
    assert_close(paper.evolve((hidden,), projected, torch.zeros(3, 1))[0], hidden)
    assert_close(
        code.evolve((hidden,), projected, torch.zeros(3, 1))[0],
        code.evolver.advance(hidden, projected),
    )


def test_diens_interests_ignore_later_events():
    dien, tokens = EvolvingInterest(4, DIENSettings()), torch.randn(5, 4)
    changed = torch.cat([tokens[:4], torch.randn(1, 4)])
    before, after = (
        dien.extract(Steps(LENGTHS.numpy(), CPU), (torch.zeros(3, 4),), t)
        for t in (tokens, changed)
    )
    assert (before != after).any(dim=1).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(("lengths", "loss"), [([2, 0, 3], 2 * math.log(2)), ([1] * 5, 0)])
def test_diens_auxiliary_loss_when_it_can_only_guess(lengths, loss):
    dien = EvolvingInterest(4, DIENSettings())
    torch.nn.init.zeros_(dien.foreteller[-1].weight)
    output = dien(torch.randn(len(lengths), 4), torch.randn(5, 4), Steps(np.array(lengths), CPU))
    assert output.auxiliary_losses["next_event"].item() == pytest.approx(loss)


def test_memory_heads_spread_a_weight_of_one_even_over_a_blank_memory():
    weights = memory.address(
        torch.randn(3, 2, 6), torch.randn(3, 2), torch.zeros(3, 4, 6), torch.randn(4, 6)
    )
    assert_close(weights.sum(dim=2), torch.ones(3, 2))
    assert weights.std(dim=2).min() > 0
    assert_close(
        memory.rebalance(weights[:, 0], torch.randn(3, 3), torch.randn(3, 1)).sum(dim=1),
        torch.ones(3),
    )


def test_a_full_write_replaces_just_its_slot():
    slots, add = torch.randn(1, 4, 6), torch.randn(1, 6)
    written = memory.write(slots, torch.tensor([[0.0, 1, 0, 0]]), torch.ones(1, 6), add)
    assert_close(written, torch.stack([slots[:, 0], add, slots[:, 2], slots[:, 3]], dim=1))


def test_even_use_of_the_slots_costs_nothing():
    assert memory.imbalance(torch.tensor([[2.0] * 4, [0.0] * 4])) == 0
    assert memory.imbalance(torch.tensor([[8.0, 0, 0, 0]])).item() == pytest.approx(0.75)


def test_groups_count_each_rows_ids():
    groups = Groups(np.array([7, 3, 7, 7, 3], np.int32), np.array([3, 0, 2]), CPU)
    assert (groups.counts.tolist(), groups.newest.tolist()) == ([1, 2, 1, 1], [1, 2, 4, 3])
    assert groups.present.sum(dim=1).tolist() == [2, 0, 2]


def test_the_newest_events_of_each_row():
    events, present = newest_events(torch.arange(1.0, 5)[:, None], torch.tensor([1, 0, 3]), 2)
    assert events[:, :, 0].tolist() == [[0, 1], [0, 0], [3, 4]]
    assert present.equal(events[:, :, 0] > 0)


def test_adfm_keeps_the_groups_with_the_highest_gates():
    level, present = (
        Level(4, ADFMSettings(top_k=2)),
        torch.arange(5) < torch.tensor([[5], [1], [0]]),
    )
    gate, kept = level.select(torch.randn(3, 5, 4), present)
    assert kept.sum(dim=1).tolist() == [2, 1, 0]
    assert not (kept & ~present).any()
    assert gate[0, kept[0]].min() > gate[0, ~kept[0]].max()


def test_adfms_selector_opposes_the_adversary_and_the_embeddings_do_not():
    level, tokens = Level(4, ADFMSettings(top_k=1)), torch.randn(5, 4, requires_grad=True)
    query, bias = torch.randn(3, 4), level.gate[-1].bias

    def loss():
        groups = Groups(np.arange(5), LENGTHS.numpy(), CPU)
        return level(query, tokens, groups, LENGTHS, torch.zeros(5))[1].square().sum()

    before = loss()
    for_selector, for_tokens = torch.autograd.grad(before, [bias, tokens])
    bias.data -= 0.01 * for_selector.sign()
    raised = loss()
    torch.nn.init.zeros_(level.gate[-1].weight)
    held = loss()
    tokens.data -= 0.01 * torch.autograd.grad(held, tokens)[0].sign()
    assert for_tokens.any()
    assert raised > before
    assert loss() < held


def test_ages_are_minutes_or_else_events():
    values, starts, stops = np.arange(3, dtype=np.int32), np.array([0, 1]), np.array([2, 3])
    minutes = np.array([0, 5, 6]) * 60_000_000
    assert Slices(values, starts, stops).ages(np.array([1, 0])).tolist() == [1, 0, 1, 0]
    timed = Slices(values, starts, stops, minutes, minutes[1:] * 2)
    assert timed.ages(np.array([1, 0])).tolist() == [7, 6, 10, 5]


@pytest.mark.parametrize("fields", [1, 2, 5])
def test_the_pair_sum_equals_the_double_loop(fields):
    v = torch.randn(3, fields, 4)
    pairs = [(v[:, i] * v[:, j]).sum(1) for i, j in itertools.combinations(range(fields), 2)]
    assert_close(pair_sum(v)[:, 0], sum(pairs, torch.zeros(3)))


@pytest.mark.parametrize("form", ["shared", "field", "pair"])
def test_fibinets_bilinear_products(form):
    bilinear, v = Bilinear(LAYOUT, FiBiNETSettings(bilinear=form)), torch.randn(3, 4, 5)
    pairs = list(itertools.combinations(range(4), 2))
    assert_close(bilinear(v), torch.cat([v[:, i] * v[:, j] for i, j in pairs], dim=1))
    w = torch.nn.init.normal_(bilinear.matrices)
    products = [
        v[:, i] @ w[{"shared": 0, "field": i, "pair": at}[form]] * v[:, j]
        for at, (i, j) in enumerate(pairs)
    ]
    assert_close(bilinear(v), torch.cat(products, dim=1))
    assert FiBiNET(LAYOUT, FiBiNETSettings()).deep[0].in_features == 4 * 3 * 5


def test_onns_embedding_for_one_meeting_changes_that_pair_alone():
    onn, v = ONN(LAYOUT, ONNSettings()), torch.randn(1, 4, 4, 5)
    before = onn.interact(v.flatten(2))
    v[0, 3, 1] += 1
    changed = (onn.interact(v.flatten(2)) != before)[0].nonzero().flatten().tolist()
    assert before.shape[1] == 4 * 5 + 6
    assert changed == [4 * 5 + list(itertools.combinations(range(4), 2)).index((1, 3))]


@pytest.mark.parametrize("rank", [None, 2])
def test_cross_layers_raise_the_degree_by_one_each(rank):
    cross, x = Cross(6, 2, rank).double(), torch.randn(1, 6).double()
    along_a_ray = cross(torch.arange(6.0).double()[:, None] * x)
    assert (
        along_a_ray.diff(n=3, dim=0).abs().max()
        > 1e-3
        > 1e-9
        > along_a_ray.diff(n=4, dim=0).abs().max()
    )
    for parameter in cross.parameters():
        torch.nn.init.zeros_(parameter)
    assert_close(cross(x), x)


def test_finalmlps_gate_at_zero_changes_nothing():
    gate, flat = Gate(LAYOUT, LAYOUT.fields[0], (8,)), torch.randn(3, 20)
    torch.nn.init.zeros_(gate.logits[-1].weight)
    assert_close(gate(flat, torch.randn(3, 1, 5)), flat)


def test_finalmlps_fusion_is_a_block_diagonal_bilinear_form():
    fusion, first, second = Fusion(6, 9, heads=3, outputs=1), torch.randn(2, 6), torch.randn(2, 9)
    matrix = torch.block_diag(*torch.nn.init.normal_(fusion.blocks)[..., 0])
    expected = fusion.linear(torch.cat([first, second], 1)) + (first @ matrix * second).sum(
        1, keepdim=True
    )
    assert_close(fusion(first, second), expected)
