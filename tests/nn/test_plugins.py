import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import reclick
from reclick.losses import LOSSES
from reclick.networks import NETWORKS, register
from reclick.nn import EmbeddingBanks, EmbeddingReset, UserBatchSampler

EXAMPLES = Path(__file__).parents[2] / "examples"
OPTIMIZERS = [
    lambda parameters: torch.optim.Adam(parameters, 0.1),
    lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9),
    lambda parameters: torch.optim.Adagrad(parameters, 0.1, initial_accumulator_value=0.3),
]


class Theirs(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.user = nn.Embedding(500, 8)
        self.item = nn.Embedding(50, 8)
        self.history = nn.EmbeddingBag(50, 8, padding_idx=0)
        self.history.weight = self.item.weight
        self.pretrained = nn.Embedding.from_pretrained(torch.ones(900, 8))
        self.head = nn.Linear(8, 1)
        nn.init.normal_(self.user.weight, std=0.02)
        nn.init.zeros_(self.item.weight[0])

    def forward(self, ids):
        return self.head(self.user(ids) * self.item(ids) + self.history(ids[:, None]))


def step(model, optimizer):
    optimizer.zero_grad()
    (model(torch.arange(1, 20)) - 1).square().mean().backward()
    optimizer.step()


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_a_reset_redraws_tables_and_leaves_the_rest(make):
    model = Theirs()
    optimizer = make(model.parameters())
    meda, unused = (
        EmbeddingReset(model, optimizer),
        copy.deepcopy(optimizer.state.get(model.user.weight)),
    )
    step(model, optimizer)
    before, head_state = copy.deepcopy((model.state_dict(), optimizer.state[model.head.weight]))
    meda.reset()
    changed = [
        name for name, value in model.state_dict().items() if not torch.equal(value, before[name])
    ]
    assert (changed, meda.tables) == (
        ["user.weight", "item.weight", "history.weight"],
        ["user", "item"],
    )
    assert model.history.weight is model.item.weight
    assert not model.item.weight[0].any()
    assert model.user.weight.std().item() == pytest.approx(0.02, rel=0.06)
    assert_close(optimizer.state.get(model.user.weight), unused)
    assert_close(optimizer.state[model.head.weight], head_state)
    step(model, optimizer)


def test_choosing_the_tables():
    model = Theirs()
    optimizer = torch.optim.SGD(model.parameters())
    assert EmbeddingReset(model, optimizer, min_rows=100).tables == ["user"]
    assert EmbeddingReset(model, optimizer, only=["history", model.user]).tables == [
        "user",
        "history",
    ]
    EmbeddingReset(model, optimizer, only=["item"], init=nn.init.ones_).reset()
    assert model.item.weight.sum(dim=1).tolist() == [0] + [8] * 49
    with pytest.raises(reclick.InputError, match="Did you mean 'user'"):
        EmbeddingReset(model, optimizer, only=["users"])
    with pytest.raises(reclick.InputError, match="no trainable"):
        EmbeddingReset(model, optimizer, only=["pretrained"])


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_each_bank_comes_back_with_its_optimiser_state(make, tmp_path):
    model = Theirs()
    optimizer = make(model.parameters())
    banks, left = EmbeddingBanks(model, optimizer, k=3), {}
    for bank in banks:
        step(model, optimizer)
        left[bank] = copy.deepcopy((model.user.weight.data, optimizer.state[model.user.weight]))
    assert not torch.equal(left[0][0], left[1][0])

    torch.save(banks.state_dict(), tmp_path / "banks.pt")
    banks = EmbeddingBanks(model, optimizer, k=3)
    banks.load_state_dict(torch.load(tmp_path / "banks.pt", weights_only=True))
    for bank in banks:
        assert_close((model.user.weight.data, optimizer.state[model.user.weight]), left[bank])
        step(model, optimizer)


def test_the_sampler_gives_a_data_loader_whole_users_in_a_new_order():
    users = np.random.default_rng(0).choice(list("abcdefghijkl"), 300)
    loader = torch.utils.data.DataLoader(range(300), batch_sampler=UserBatchSampler(users, 64))
    expected = len(loader)
    first, second = ([batch.tolist() for batch in loader] for _ in range(2))
    assert sorted(row for batch in first for row in batch) == list(range(300))
    assert sum(len(set(users[batch])) for batch in first) == 12
    assert len(first) == expected
    assert first != second


def test_the_torch_rechub_example():
    pytest.importorskip("torch_rechub")
    aucs = runpy.run_path(str(EXAMPLES / "torch_rechub_deepfm.py"))["main"](rows=12_000, epochs=3)
    assert aucs["MEDA"] > aucs["direct"] + 0.01
    assert min(aucs["MEDA with Smooth-AUC"], aucs["incremental MEDA"]) > 0.56


def test_a_network_and_a_loss_of_ones_own(run, clicks):
    clicks.write_csv("log.csv")
    plugin = ["--plugin", EXAMPLES / "own_network.py"]
    choices = ["--model", "fwfm", "--loss", "focal", "--set", "loss.gamma=1", "--epochs", 1]
    try:
        trained = run("train", "log.csv", "--out", "model", "--json", *choices, *plugin)
    finally:
        del NETWORKS["fwfm"], LOSSES["focal"]
    assert trained.json["test"]["auc"] > 0.6
    assert "no model 'fwfm'" in run("predict", "model", "log.csv").err
    try:
        assert run("predict", "model", "log.csv", *plugin).out.count("\n") == 4001
    finally:
        del NETWORKS["fwfm"], LOSSES["focal"]


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(reclick.InputError, match="Choose another name"):
        register("din")
