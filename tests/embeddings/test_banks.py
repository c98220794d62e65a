import numpy as np
import pytest
import torch
from banks import ITEM, PAST, USER, all_lookups, batch_of, fresh, random_batch, train_step

from reclick.arrays.ragged import Ids
from reclick.embeddings import Lookup, NumbaBank, TorchBank
from reclick.embeddings.settings import ResetSettings

OPTIMIZERS = ["rowwise-adagrad", "adagrad", "adam"]
NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("remedy", [{}, {"lazy_l2": 900}, {"staleness": 2, "batch_l2": 50}])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_CUDA)])
def test_kernels_equal_the_reference(optimizer, width, remedy, device):
    lookups, random = all_lookups(width), np.random.default_rng(0)
    fast = fresh(NumbaBank, lookups, optimizer=optimizer, **remedy)
    reference = fresh(TorchBank, lookups, torch.device(device), optimizer=optimizer, **remedy)
    for step, longest in enumerate([6, 0, 1, 50, 6]):
        batch = random_batch(random, longest=longest)
        got, expected = (train_step(bank, lookups, batch, step)[0] for bank in (fast, reference))
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4, check_device=False)
    torch.testing.assert_close(
        fast.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-4, check_device=False
    )


@pytest.mark.parametrize("optimizer", ["adagrad", "adam"])
def test_the_reference_equals_autograd_with_pytorchs_optimisers(optimizer):
    lookups = {"mean": Lookup((ITEM, PAST), 4), "tokens": Lookup((PAST,), 4, None)}
    bank = fresh(TorchBank, lookups, optimizer=optimizer, learning_rate=0.05)
    table = torch.nn.Parameter(bank.tables["main/item"].weights.clone())
    own = {"adagrad": torch.optim.Adagrad, "adam": torch.optim.SparseAdam}[optimizer]([table], 0.05)
    random = np.random.default_rng(0)
    for step in range(5):
        batch = random_batch(random, size=8)
        answers, gradients = train_step(bank, lookups, batch, step)
        item, past = (torch.tensor(batch.ids[name].values).long() for name in ("item", "past"))
        bags = torch.nn.functional.embedding_bag(
            past, table, torch.tensor(batch.ids["past"].offsets[:-1])
        )
        expected = {"mean": torch.stack([table[item], bags], dim=1), "tokens": table[past][:, None]}
        torch.testing.assert_close(answers, expected)
        own.zero_grad()
        sum((expected[name] * gradients[name]).sum() for name in expected).backward()
        table.grad = table.grad.to_sparse(1) if optimizer == "adam" else table.grad
        own.step()
    torch.testing.assert_close(bank.tables["main/item"].weights, table.detach())


@pytest.mark.parametrize("kind", [NumbaBank, TorchBank])
def test_rowwise_adagrad_adds_duplicates_before_it_steps(kind):
    lookups = {"item": Lookup((ITEM,), 2)}
    bank = fresh(kind, lookups, init_scale=0, learning_rate=0.5)
    batch = batch_of(item=Ids(np.array([7, 7], np.int32)))
    bank.step(lookups, batch, {"item": torch.tensor([[[1.0, 3.0]], [[0.0, 4.0]]])})
    # The sum is (1, 7), whose mean square is 25.
    assert bank.tables["main/item"].weights[7].tolist() == pytest.approx([-0.1, -0.7])


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_step_touches_only_the_rows_of_its_batch(optimizer):
    lookups, random = all_lookups(4), np.random.default_rng(0)
    bank = fresh(NumbaBank, lookups, optimizer=optimizer)
    train_step(bank, lookups, random_batch(random))
    table, batch = bank.tables["main/user"], random_batch(random)
    before = torch.cat([table.weights, table.state], dim=1)
    train_step(bank, lookups, batch)
    changed = (torch.cat([table.weights, table.state], dim=1) != before).any(dim=1)
    assert set(changed.nonzero().flatten().tolist()) == set(batch.ids["user"].values.tolist())


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_reset_forgets_everything(optimizer):
    lookups = all_lookups(4)
    used, new = (fresh(NumbaBank, lookups, optimizer=optimizer) for _ in range(2))
    train_step(used, lookups, random_batch(np.random.default_rng(0)))
    used.reset([1])
    assert not any(torch.equal(used.tables[n].weights, new.tables[n].weights) for n in new.tables)
    new.reset([1])
    torch.testing.assert_close(used.state_dict(), new.state_dict(), rtol=0, atol=0)


def test_rows_that_were_never_trained_become_the_unknown_row():
    lookups = {"item": Lookup((ITEM,), 4)}
    bank = fresh(NumbaBank, lookups)
    train_step(bank, lookups, batch_of(item=Ids(np.array([0, 3], np.int32))))
    weights = bank.tables["main/item"].weights
    unknown, trained = weights[0].clone(), weights[3].clone()
    bank.settle()
    assert torch.equal(weights[3], trained)
    assert unknown.any()
    assert (weights[4:] == unknown).all()


@pytest.mark.parametrize(
    ("init", "deviation"),
    [("uniform", 0.01 / 3**0.5), ("normal", 0.01), ("glorot", (2 / 5016) ** 0.5)],
)
def test_initialisers(init, deviation):
    weights = fresh(NumbaBank, {"user": Lookup((USER,), 16)}, init=init).tables["main/user"].weights
    assert weights.std().item() == pytest.approx(deviation, rel=0.02)
    assert abs(weights.mean().item()) < deviation / 50


ITEMS = {"item": Lookup((ITEM,), 4)}


def touch(bank, row, gradient):
    """One step of 64 samples, a tenth of a pass, that all hold `row`."""
    batch = batch_of(item=Ids(np.full(64, row, np.int32)))
    bank.catch_up(ITEMS, batch)
    bank.step(ITEMS, batch, {"item": torch.full((64, 1, 4), gradient / 64)})
    return bank.tables["main/item"].weights[row].clone()


@pytest.mark.parametrize(
    ("idle", "strength", "left"), [(0, 1, 1), (3, 1, 0.4), (3, 0.5, 0.7), (9, 1, 0)]
)
def test_staleness_decay_follows_its_formula(idle, strength, left):
    bank = fresh(NumbaBank, ITEMS, staleness=2, strengths={"item": strength})
    before = touch(bank, 7, 1.0)
    for _ in range(idle):
        touch(bank, 8, 1.0)
    torch.testing.assert_close(touch(bank, 7, 0.0), before * left)


def test_lazy_l2_equals_a_penalty_on_the_whole_table_at_every_step():
    bank = fresh(NumbaBank, ITEMS, lazy_l2=64)
    dense = touch(bank, 7, 2.0)
    for _ in range(9):
        touch(bank, 8, 1.0)
        # Adagrad's rate is 0.1 / 2, and the mean loss of 640 rows gains 64 / 640 * w ** 2 / 2.
        dense -= 0.1 / 2 * 64 / 640 * dense
    bank.settle()
    torch.testing.assert_close(bank.tables["main/item"].weights[7], dense, rtol=2e-4, atol=0)


def test_mini_batch_aware_l2_is_shared_among_a_rows_occurrences():
    bank = fresh(NumbaBank, ITEMS, batch_l2=64, optimizer="adagrad")
    bank.counts = {"item": np.full(40, 5, np.float32)}
    before = bank.tables["main/item"].weights[7].clone()
    touch(bank, 7, 0.0)
    torch.testing.assert_close(bank.tables["main/item"].state[7].sqrt(), before.abs() / 5)


@pytest.mark.parametrize("kind", [NumbaBank, TorchBank])
def test_shared_lists_give_what_their_copies_do(kind):
    lookups = {name: each for name, each in all_lookups(8).items() if each.pooling}
    plain = random_batch(np.random.default_rng(0))
    shared = plain.ids["past"]._replace(owners=np.arange(64) // 3)
    outcomes = []
    for past in (shared, shared.expanded()):
        bank = fresh(kind, lookups)
        answers, _ = train_step(bank, lookups, batch_of(**plain.ids | {"past": past}))
        outcomes.append(answers | bank.state_dict())
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-5)


def test_a_partial_reset_keeps_a_share_and_spares_small_tables():
    lookups = all_lookups(4)
    bank, noise = fresh(NumbaBank, lookups), fresh(NumbaBank, lookups)
    train_step(bank, lookups, random_batch(np.random.default_rng(0)))
    before = {name: each.clone() for name, each in bank.state_dict().items()}
    bank.reset([1], ResetSettings(keep=0.25, min_rows=41))
    noise.reset([1])
    expected = 0.25 * before["weights/main/user"] + noise.tables["main/user"].weights
    torch.testing.assert_close(bank.tables["main/user"].weights[1:], expected[1:])
    assert torch.equal(bank.tables["main/item"].weights, before["weights/main/item"])
    assert torch.equal(bank.tables["main/item"].state, before["state/main/item"])


def test_the_appendixs_noise_is_smaller_for_frequent_ids():
    bank = fresh(NumbaBank, {"user": Lookup((USER,), 16)})
    bank.counts = {"user": np.repeat(np.float32([1, 8]), 2500)}
    bank.reset([0], ResetSettings(noise="counts", epsilon=4))
    lengths = bank.tables["main/user"].weights.norm(dim=1).view(2, -1)
    assert lengths.mean(dim=1).tolist() == pytest.approx([2 * 16 / 4, 2 * 16 / 32], rel=0.02)
