import json
import runpy
from pathlib import Path

import polars as pl
import pytest
from logs import easy_to_memorise, pairs_agree

import reclick
from reclick import extras
from reclick.api.dataset import DataSet
from reclick.studies.grid import alternatives, plan

SMALL = {"batch_size": 256, "settings": {"network.hidden": [16]}}
ONE_EPOCH = {"schedule": "direct", "epochs": 1, **SMALL}
LOG = easy_to_memorise(2000)


@pytest.fixture
def trainings(monkeypatch):
    """Counts the models that get trained."""
    calls, train = [], DataSet.train
    monkeypatch.setattr(DataSet, "train", lambda *a, **k: calls.append(1) or train(*a, **k))
    return calls


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setitem(extras._MODULES, "report", ("a_missing_library",))


@pytest.mark.parametrize(
    ("key", "text", "values"),
    [
        ("dim", "8, 16", ["8", "16"]),
        ("network.hidden", "64,32", ["64,32"]),
        ("network.hidden", "[64,32],[8]", ["[64,32]", "[8]"]),
        ("ignore", "a,b", ["a,b"]),
        ("select", "3,1", ["3,1"]),
        ("embeddings.strengths.user", "0,2", ["0", "2"]),
    ],
)
def test_commas_part_values_unless_they_belong_to_one(key, text, values):
    assert alternatives(key, text) == values


def test_a_setting_is_left_out_of_the_cells_that_lack_it():
    cells, notes = plan({}, {"loss": ["bce", "smooth-auc"], "loss.tau": [0.1, 1]}, [])
    assert [c.name for c in cells] == ["bce", "smooth-auc, loss.tau=0.1", "smooth-auc, loss.tau=1"]
    assert "loss.tau" in notes[0]
    with pytest.raises(reclick.InputError, match="belongs to smooth-auc"):
        plan({}, {"loss.tau": [0.1, 1]}, [])


def test_compare_ranks_what_train_would_give(run):
    LOG.write_csv("log.csv")
    flags = ["--schedule", "direct", "--epochs", "1", "--batch-size", "256", "--seed", "0,1"]
    grid = ["--set", "network.hidden=16", "--set", "embeddings.muted=[],[segment]"]
    command = ["compare", "log.csv", "--out", "study", *flags, *grid]
    study = run(*command, "--json").json
    best, muted = study["ranking"]
    alone = [reclick.train("log.csv", seed=seed, **ONE_EPOCH).summary for seed in (0, 1)]
    assert best["valid"]["auc"] == pytest.approx(sum(s["valid"]["auc"] for s in alone) / 2)
    assert (best["name"], study["cells"][1]["test"]) == ("embeddings.muted=[]", alone[1]["test"])
    assert muted["difference"]["test"]["verdict"] == "worse"
    assert json.loads(Path("study/study.json").read_text())["ranking"] == study["ranking"]
    assert "by more than noise" in Path("study/report.html").read_text()


@pytest.mark.filterwarnings("ignore:The study has no report")
def test_compare_repeats_only_what_is_new_changed_or_damaged(tmp_path, trainings, no_report):
    def trained(log=LOG, dims=(4, 8), **options):
        trainings.clear()
        reclick.compare(log, out=tmp_path, grid={"dim": dims}, **ONE_EPOCH | options)
        return len(trainings)

    assert [trained(), trained(), trained(dims=(2, 4, 8))] == [2, 0, 1]
    next((tmp_path / "cells").glob("*.json")).write_text("{")
    assert trained(dims=(2, 4, 8)) == 1
    assert trained(batch_size=512) == 2
    assert trained(LOG.with_columns(pl.col("label").shift(1, fill_value=0))) == 2


def test_a_failed_cell_does_not_end_a_comparison():
    cells = {"wild": {"learning_rate": 1e30}, "plain": {}, "other rows": {"split.seed": 1}}
    study = reclick.compare(LOG, cells=cells, baseline="plain", **ONE_EPOCH)
    assert "learning_rate is too high" in study["cells"][0]["error"]
    assert "1 of 3 runs failed" in study["verdict"][-1]
    gaps = {entry["name"]: entry["difference"]["test"] for entry in study["ranking"]}
    assert (gaps["plain"], gaps["other rows"]["interval"]) == (None, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare log.csv --out s --model dnn,deepfn", "Did you mean 'deepfm'"),
        ("compare log.csv --out s", "nothing to compare"),
        ("compare log.csv --out s --dim 4,8 --baseline dim=5", "No recipe is called"),
        ("compare log.csv --out s --dim 4,8 --set split.valid=0", "validation rows"),
        ("compare absent.csv --out s --dim 4,8", "absent.csv"),
        ("compare log.csv --out log.csv --dim 4,8", "cannot be written"),
        ("compare log.csv --out . --dim 4,8", "is no study"),
        ("diagnose log.csv --out s --epochs 1", "--epochs 2 or more"),
        ("tune log.csv --out s --search dim=8", "no range and no choices"),
        ("tune log.csv --out s --search dim=8..4", "from low to high"),
        ("tune log.csv --out s --search network.dropout=0..5", "network.dropout cannot be"),
        ("tune log.csv --out s --minutes 0", "no budget"),
    ],
)
def test_a_mistake_is_named_before_any_training(run, trainings, arguments, message):
    LOG.write_csv("log.csv")
    Path("report.html").write_text("mine")
    result = run(*arguments.split())
    assert (result.status, message in result.err, trainings) == (2, True, []), result.err
    assert not Path("s").exists()


def test_diagnose_finds_memorised_ids_in_the_embeddings(run):
    log = easy_to_memorise(5000)
    log[:3000].write_parquet("log.parquet")
    log[3000:].write_parquet("valid.parquet")
    Path("fast.toml").write_text(
        "batch_size = 512\nlearning_rate = 0.01\n"
        "embeddings.learning_rate = 0.3\nnetwork.hidden = 16"
    )
    flags = ["--valid", "valid.parquet", "--epochs", "3", "--config", "fast.toml"]
    study = run("diagnose", "log.parquet", "--out", "d", *flags, "--json").json
    assert (study["overfits"], study["where"]) == ("yes", "embeddings")
    assert not any(cell["error"] for cell in study["cells"])
    assert len(study["controls"]) == 9
    assert [len(share["by_epoch"]) for share in study["shares"]] == [4, 8, 16]

    direct, meda = (cell for cell in study["cells"] if "within" in cell)
    assert direct["within"][-1]["auc"] == direct["passes"][-1]["valid"]["auc"]
    assert meda["distances"][0]["bank"]["cosine"] > 2 * direct["distances"][0]["bank"]["cosine"]
    unwatched = reclick.train(
        log[:3000], valid=log[3000:], schedule="direct", epochs=3, config="fast.toml"
    ).summary
    assert unwatched["passes"][-1]["valid"] == direct["passes"][-1]["valid"]
    assert Path("d/report.html").read_text().count("<svg") == 11


def test_diagnose_claims_nothing_where_nothing_is_memorised():
    noisy = pairs_agree(2000).with_columns(pl.col("label").shuffle(0))
    study = reclick.diagnose(noisy, quick=True, epochs=2, **SMALL)
    assert (study["overfits"], study["where"], study["helps"]) == ("no", None, [])


def test_tune_prunes_resumes_and_writes_settings_that_train_takes(run, trainings):
    LOG.write_csv("log.csv")
    command = ["tune", "log.csv", "--out", "t", "--epochs", "5", "--schedule", "direct", "--json"]
    command += ["--batch-size", "1024", "--set", "network.hidden=16"]
    first = run(*command, "--trials", "4").json
    study = run(*command, "--trials", "7").json
    assert (study["cells"][:5], len(trainings)) == (first["cells"], 8)
    pruned = [cell for cell in study["cells"] if cell.get("remark") == "pruned"]
    assert pruned
    assert all(len(cell["passes"]) < 5 for cell in pruned)
    assert not any(cell["error"] or cell["test"] for cell in study["cells"])
    assert "batch_size" not in study["space"]

    best = max(cell["valid"]["auc"] for cell in study["cells"] if "remark" not in cell)
    trained = run("train", "log.csv", "--config", "t/best.toml", "--out", "m", "--json").json
    assert trained["valid"]["auc"] == best > study["cells"][0]["valid"]["auc"]


def test_tune_searches_a_given_space_and_is_blind_to_test_rows():
    search = {
        "network.dropout": (0, 0.5),
        "model": ["dnn", "dcnv2"],
        "network.cross_layers": (1, 3),
    }
    one, other = (
        reclick.tune(LOG[:1500], test=test, search=search, trials=3, **ONE_EPOCH)
        for test in (LOG[1500:], LOG[1500:].with_columns(label=1 - pl.col("label")))
    )
    assert [c["valid"] for c in one["cells"]] == [c["valid"] for c in other["cells"]]
    for tried in (cell["varied"] for cell in one["cells"][1:]):
        assert 0 < tried["network.dropout"] < 0.5
        assert ("network.cross_layers" in tried) == (tried["network.name"] == "dcnv2")


def test_tune_stops_when_time_runs_out():
    study = reclick.tune(LOG, minutes=1e-9, **ONE_EPOCH)
    assert [cell.get("remark") for cell in study["cells"]] == [None, "out of time"]
    assert study["best"] == "untuned"


def test_a_missing_extra_gives_the_install_command_and_costs_only_the_report(run, no_report):
    with pytest.warns(reclick.ReclickWarning, match=r"pip install '.\[report\]'"):
        study = reclick.compare(LOG, out="study", grid={"dim": [2, 4]}, **ONE_EPOCH)
    assert (study["report"], Path("study/study.json").exists()) == (None, True)
    assert "pip install '.[report]'" in run("report", "study").err


def test_the_tensorboard_example(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/tensorboard_curves.py"))
    with example["SummaryWriter"](tmp_path) as writer:
        callback = example["to_tensorboard"](writer)
        model = reclick.train(LOG, callback=callback, **ONE_EPOCH | {"epochs": 2})
    written = events.EventAccumulator(str(tmp_path)).Reload().Scalars("valid/auc")
    expected = [result["valid"]["auc"] for result in model.summary["passes"]]
    assert [point.value for point in written] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The study has no report")
def test_losses_are_compared_by_one_metric_in_any_order(clicks, no_report):
    for losses in (["bce", "bpr"], ["bpr", "bce"]):
        study = reclick.compare(clicks[:1500], grid={"loss": losses}, **ONE_EPOCH)
        assert {cell["settings"]["metric"] for cell in study["cells"]} == {"user_auc"}


@pytest.mark.filterwarnings("ignore:The study has no report")
def test_a_first_cell_that_cannot_read_the_data_does_not_end_it(no_report):
    amounts = LOG.with_columns(pl.col("label") * 2.5)
    study = reclick.compare(amounts, grid={"loss": ["bce", "mse"]}, metric="auc", **ONE_EPOCH)
    assert [bool(cell["error"]) for cell in study["cells"]] == [True, False]


def test_studies_take_a_refit(tmp_path):
    reclick.compare(LOG, out=tmp_path / "grid", grid={"refit": [False, True]}, **ONE_EPOCH)
    assert (tmp_path / "grid" / "report.html").exists()
    tuned = reclick.tune(LOG, trials=1, epochs=1, batch_size=512, settings={"refit": True})
    assert tuned["settings"]["refit"] is True
