"""Rows that share a history read it once, and get what each would alone."""

import numpy as np
import pytest
import torch
from logs import NO_SPLIT, events_with_taste, item_table, prepared

import reclick
from reclick.data import TRAIN
from reclick.networks import Inputs
from reclick.networks.adfm import ADFMSettings, Level
from reclick.networks.set_attention import SetAttention


@pytest.mark.parametrize("name", ["mimn", "adfm"])
def test_the_same_values_and_gradients(name):
    log, settings = events_with_taste(200, users=12), NO_SPLIT | {"history": 8, "signals": False}
    own = {"network.top_k": 2} if name == "adfm" else {}
    state = reclick.train(
        log, join=item_table(), model=name, epochs=1, batch_size=400, settings=settings | own
    )._state
    samples = prepared(log, settings, join=item_table()).samples[TRAIN].with_negatives(3, [0])
    network, found = state.networks[0].train(), []
    for shares in (True, False):
        batch = samples.batch(np.arange(len(samples)), share_lists=shares)
        answers = state.bank(0).lookup(network.lookups, batch)
        output = network(Inputs(answers, batch, state.device))
        loss = sum(output.auxiliary_losses.values(), output.values.square().mean())
        gradients = torch.autograd.grad(loss, list(network.parameters()), allow_unused=True)
        found.append((len(answers["tokens0"]), output.values, gradients))
    assert 4 * found[0][0] == found[1][0]
    torch.testing.assert_close(found[0][1:], found[1][1:], atol=1e-5, rtol=1e-4)


def test_one_query_attends_as_one_of_many_does():
    torch.manual_seed(0)
    attention, query, members = SetAttention(5, 2), torch.randn(4, 5), torch.randn(4, 6, 5)
    torch.nn.init.normal_(attention.key_and_value.bias)
    present = torch.arange(6) < torch.tensor([[0], [1], [4], [6]])
    expected = attention(query[:, None], members, present)[:, 0]
    torch.testing.assert_close(attention.of_one(query, members, present), expected)


def test_rows_that_go_by_size_get_the_same_gates():
    torch.manual_seed(0)
    level, members = Level(4, ADFMSettings()), torch.randn(400, 9, 4)
    present = torch.arange(9) < torch.randint(10, (400, 1))
    ours, theirs = level._by_size(members, present), level._logits(members, present)
    torch.testing.assert_close(ours[present], theirs[present])
