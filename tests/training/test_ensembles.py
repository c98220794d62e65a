import numpy as np
import pytest
import torch
from folders import current, stored
from safetensors.torch import load_file

import reclick
from reclick.training.selection import Selection

OPTIONS = {"schedule": "meda", "batch_size": 200, "keep": "last"}


def logit(scores):
    return np.log(scores / (1 - scores))


@pytest.fixture(scope="module")
def folder(clicks, tmp_path_factory):
    path = tmp_path_factory.mktemp("ensemble")
    reclick.train(clicks[:3000], epochs=3, ensemble=2, **OPTIONS).save(path)
    return path


def test_it_averages_the_logits_of_its_passes(clicks, folder):
    alone = [reclick.train(clicks[:3000], epochs=n, **OPTIONS).predict(clicks) for n in (2, 3)]
    np.testing.assert_allclose(
        logit(reclick.load(folder).predict(clicks)), logit(np.array(alone)).mean(0)
    )


def test_an_update_trains_every_pair(clicks, folder, tmp_path):
    before, model = reclick.load(folder), reclick.load(folder)
    assert [each["bank"] for each in model.update(clicks[3000:])["passes"]] == [1, 2]
    assert stored(model, tmp_path)["pairs"] == [[0, 0], [1, 1]]
    old, new = (load_file(current(each) / "networks.safetensors") for each in (folder, tmp_path))
    for name in ("network-0/head.0.weight", "network-1/head.0.weight"):
        assert not torch.equal(old[name], new[name])
    with pytest.warns(reclick.ReclickWarning, match="despite select"):
        selected = before.update(clicks[3000:], settings={"select": "odd"})
    assert [each["bank"] for each in selected["passes"]] == [1, 2]


def test_validation_is_that_of_the_whole_and_each_member_keeps_its_trial(clicks, run):
    clicks[:2500].write_csv("log.csv")
    clicks[2500:3000].write_csv("valid.csv")
    flags = ["--valid", "valid.csv", "--epochs", 7, "--ensemble", 3, "--history", 0]
    done = run("train", "log.csv", "--out", "model", "--batch-size", 200, "--json", *flags)
    said, summary = " ".join(done.err.split()), done.json
    assert "take 3 times the time and memory" in said
    assert f"Averaged 3 passes: valid auc {summary['valid']['auc']:.4f}" in said
    model, undecayed = reclick.load("model"), reclick.load("model")
    assert model.evaluate("valid.csv")["logloss"] == pytest.approx(summary["valid"]["logloss"])
    trials = [each["trial"] for each in model.update(clicks[3000:])["passes"]]
    assert trials == [summary["passes"][number - 1]["trial"] for number in summary["members"]]
    assert model.summary["choice"] == summary["choice"]
    undecayed.update(clicks[3000:], settings={"embeddings.staleness": 0})
    differs = not np.allclose(model.predict(clicks), undecayed.predict(clicks))
    assert differs == any(trial.startswith("staleness") for trial in trials)


def test_incremental_banks_share_one_network(clicks, tmp_path):
    options = {"schedule": "meda-incremental", "banks": 3, "batch_size": 200}
    model = reclick.train(clicks[:3000], ensemble=2, **options)
    model.update(clicks[3000:])
    assert stored(model, tmp_path)["pairs"] == [[0, 1], [0, 2]]


def test_a_member_that_errs_in_its_own_way_beats_a_near_copy():
    selection = Selection(scores={1: np.array([1.0]), 2: np.array([1.1]), 3: np.array([-1.2])})
    assert selection.best_together(2, lambda mean: -abs(mean[0])) == [2, 3]


def test_more_members_than_passes(clicks):
    with pytest.raises(reclick.InputError, match="ensemble of 4 needs --epochs 4 or more"):
        reclick.train(clicks, ensemble=4, epochs=2)
