import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch
from folders import current, stored

import reclick
from reclick.training.run import Run

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

QUICK = {"model": "dnn", "history": 0, "batch_size": 50}
LATE = pl.DataFrame({"user": 0, "item": ["liked", "disliked"], "time": 2000})


@pytest.fixture(scope="module")
def log():
    """Two items first appear in the last fifth. One is always clicked, and the other never."""
    random = np.random.default_rng(0)
    items = [*random.choice(list("abcdefgh"), 800), *["liked", "disliked"] * 100]
    labels = [*random.integers(2, size=800), *[1, 0] * 100]
    users = random.integers(10, size=1000)
    return pl.DataFrame({"label": labels, "user": users, "item": items, "time": range(1000)})


def trained(log, settings=None, **options):
    settings = {"signals": False, "learning_rate": 0.01} | (settings or {})
    return reclick.train(log, settings=settings, **QUICK | options)


def tensors(model, folder):
    model.save(folder)
    return {f.stem: safetensors.torch.load_file(f) for f in current(folder).glob("*.safetensors")}


def without_times(summary):
    times = dict.fromkeys(["seconds", "rows_per_second", "elapsed"])
    return summary | {"passes": [each | times for each in summary["passes"]]}


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 3},
        {"epochs": 3, "schedule": "meda", "ensemble": 2},
        {"schedule": "meda-incremental", "banks": 2},
    ],
    ids=["auto", "ensemble", "incremental"],
)
def test_every_bank_learns_the_newest_rows_and_the_summary_is_from_before(log, options, tmp_path):
    passes = []
    caught_up = trained(log, callback=passes.append, **options)
    behind = trained(log, {"catch_up": False}, **options)
    assert (caught_up.summary["caught_up"], behind.summary["caught_up"]) == (200, 0)
    assert passes == caught_up.summary["passes"]
    ours, theirs = (without_times(each.summary) for each in (caught_up, behind))
    assert {key for key in ours if ours[key] != theirs[key]} == {"caught_up", "settings"}

    scores, unseen = caught_up.predict(LATE, return_unseen=True)
    assert (scores[0] > scores[1], unseen["item"]) == (True, 0)
    assert behind.predict(LATE, return_unseen=True)[1]["item"] == 1
    after, before = tensors(caught_up, tmp_path / "after"), tensors(behind, tmp_path / "before")
    for name in after.keys() - {"networks"}:
        assert after[name]["rows_trained"] == before[name]["rows_trained"] + 200


def test_the_next_update_is_period_two_and_trains_on_its_own_rows_alone(log, tmp_path):
    model = trained(log, {"vocabulary.evict_after": 1}, epochs=1)
    assert not stored(model, tmp_path)["has_held_out"]
    assert model.predict(log, return_unseen=True)[1]["item"] == 0
    summary = model.update(log[:100].with_columns(pl.col("time") + 1000))
    assert [(each["period"], each["rows"]) for each in summary["passes"]] == [(2, 100)]
    assert summary["caught_up"] == 0


def test_given_files_stay_untrained(log):
    assert trained(log[:800], valid=log[800:], epochs=1).summary["caught_up"] == 0
    model = trained(log[:800], test=log[800:], epochs=1)
    assert model.summary["caught_up"] == model.summary["valid"]["rows"] > 0
    assert model.predict(LATE, return_unseen=True)[1]["item"] == 1


def test_a_refit_leaves_only_the_test_rows(log):
    assert trained(log, {"refit": True}, epochs=1).summary["caught_up"] == 100


def test_a_model_that_carries_no_rows_loses_none(log):
    model = trained(log, {"carry": False}, epochs=1)
    assert model.summary["caught_up"] == 200
    assert not any("not saved" in note for note in model.summary["data"]["notes"])


def test_the_papers_preset_does_not_catch_up(log):
    assert trained(log, preset="paper", epochs=1).summary["caught_up"] == 0


@pytest.mark.parametrize(
    ("schedule", "frozen", "other"),
    [("bank-frozen", "bank-0", "networks"), ("network-frozen", "networks", "bank-0")],
)
def test_what_a_schedule_freezes_stays_frozen(log, schedule, frozen, other, tmp_path):
    after, before = (
        tensors(trained(log, {"catch_up": on}, schedule=schedule, epochs=1), tmp_path / str(on))
        for on in (True, False)
    )

    def is_unchanged(file):
        return all(torch.equal(each, before[file][name]) for name, each in after[file].items())

    assert is_unchanged(frozen)
    assert not is_unchanged(other)


def test_an_id_that_takes_anothers_row_does_not_inherit_its_weights(log, tmp_path):
    """With no step of any size, rows change only by being drawn anew."""
    still = {"embeddings.learning_rate": 1e-30, "vocabulary.max_ids": 8}
    weights, ids = {}, {}
    for on in (True, False):
        model = trained(log, still | {"catch_up": on}, epochs=1, ignore="user")
        bank = tensors(model, tmp_path / str(on))["bank-0"]
        (weights[on],) = (t for name, t in bank.items() if name.startswith("weights/"))
        ids[on] = pl.read_parquet(current(tmp_path / str(on)) / "vocabulary-0.parquet")["id"][:8]
    is_new = (ids[True] != ids[False]).to_list()
    assert any(is_new)
    assert (weights[True] != weights[False]).any(dim=1)[1:].tolist() == is_new


def test_a_study_does_not_pay_for_it(log, monkeypatch):
    monkeypatch.setattr(Run, "_catching_up", lambda *_: pytest.fail("a study caught up"))
    tuned = reclick.tune(log, trials=1, search={"dim": [2]}, epochs=1, progress=False, **QUICK)
    assert "catch_up" not in tuned["settings"]
