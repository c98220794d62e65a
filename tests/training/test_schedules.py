"""The paper's controls, and the settings that compose with any schedule."""

import pytest
import torch
from logs import FEW_STEPS, NO_SIGNALS, easy_to_memorise

import reclick
from reclick import arrays
from reclick.api.dataset import DataSet
from reclick.training.progress import Progress


class Weights(Progress):
    """Notes the bank and the network at the start and at the end of each pass."""

    def __init__(self):
        self.seen = {"bank": [], "network": []}

    def stage_started(self, state, samples):
        self.state = state
        self.pass_finished(None, False)

    def pass_finished(self, result, is_best):
        self.seen["bank"].append(self.state.bank(0).tables["main/item"].weights.clone())
        self.seen["network"].append(self.state.networks[0].head[0].weight.detach().clone())

    def story(self, part):
        """A letter for each of those moments, the same for the same weights."""
        distinct = dict.fromkeys(each.numpy().tobytes() for each in self.seen[part])
        return "".join(
            "abcdefgh"[list(distinct).index(w.numpy().tobytes())] for w in self.seen[part]
        )


@pytest.mark.parametrize(
    ("schedule", "bank", "network"),
    [
        ("direct", "abbccd", "abbccd"),
        ("meda", "abcdef", "abbccd"),
        ("bank-frozen", "aaaaaa", "abbccd"),
        ("bank-frozen-later", "abbbbb", "abbccd"),
        ("bank-reset-same", "abacad", "abbccd"),
        ("network-frozen", "abbccd", "aaaaaa"),
        ("network-frozen-later", "abbccd", "abbbbb"),
        ("network-reset-same", "abbccd", "abacad"),
        ("network-reset", "abbccd", "abcdef"),
        ("bank-pretrained", "abbcbdbe", "abbccdde"),
        ("bank-pretrained-frozen", "abbbbbbb", "abbccdde"),
    ],
)
def test_what_each_schedule_resets_and_freezes(clicks, schedule, bank, network):
    weights = Weights()
    settings = {"schedule": schedule, "epochs": 3, "batch_size": 500}
    DataSet(clicks).train([settings], watchers=[weights])
    assert (weights.story("bank"), weights.story("network")) == (bank, network)


def test_the_rates_are_cut_after_each_pass_that_is_not_the_best():
    options = {"schedule": "direct", "epochs": 4, "batch_size": 256}
    plain, cut = (
        reclick.train(easy_to_memorise(), settings={"rate_cut": factor}, **options).summary
        for factor in (1, 0.1)
    )
    assert [each["rate"] for each in cut["passes"]] == pytest.approx([1, 1, 0.1, 0.01])
    assert cut["passes"][-1]["train_loss"] > plain["passes"][-1]["train_loss"]


@pytest.mark.parametrize("regulariser", [{"lazy_l2": 30}, {"batch_l2": 30}, {"staleness": 4}])
def test_each_regulariser_slows_the_memorising(regulariser):
    options = {"schedule": "direct", "epochs": 3, "batch_size": 256}
    plain, regularised = (
        reclick.train(
            easy_to_memorise(), settings={"embeddings": each, **NO_SIGNALS}, **options
        ).summary
        for each in ({}, regulariser)
    )
    assert regularised["passes"][-1]["valid"]["auc"] > plain["passes"][-1]["valid"]["auc"] + 0.02


def test_a_muted_column_does_not_reach_the_score(clicks):
    model = reclick.train(
        clicks[:3000],
        epochs=1,
        history=0,
        settings={"embeddings.muted": "user", **NO_SIGNALS},
        **FEW_STEPS,
    )
    model.update(clicks[3000:].with_columns(user=clicks["user"][3000:] + 40))
    rows = clicks.head(200)
    assert (model.predict(rows) == model.predict(rows.with_columns(user=rows["user"] + 50))).all()


def test_mapped_tables_give_the_same_model(clicks, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_BYTES_IN_MEMORY", 0)
    options = {"epochs": 3, "batch_size": 500}
    plain, mapped = (
        reclick.train(clicks, settings={"embeddings.mapped": each}, **options)
        for each in (False, True)
    )
    torch.testing.assert_close(mapped.predict(clicks), plain.predict(clicks), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embeddings.strengths.usr": 2}, "names 'usr'.*Did you mean 'user'"),
        ({"embeddings.muted": "label"}, "no column with a table"),
        ({"embeddings.lazy_l2": 1, "embeddings.staleness": 1}, "Keep one"),
        ({"schedule": "auto", "keep": "last"}, "name another --schedule"),
        ({"schedule": "meda-incremental", "refit": True}, "cannot refit"),
    ],
)
def test_settings_that_cannot_work(clicks, settings, message):
    with pytest.raises(reclick.InputError, match=message):
        reclick.train(clicks, settings=settings)
