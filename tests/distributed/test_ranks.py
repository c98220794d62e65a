"""Two ranks on loopback, against one process. `make test-distributed` runs these."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import cases
import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch
from folders import current

import reclick
from reclick.embeddings import EmbeddingSettings, Field, Lookup, create_bank

pytestmark = [
    pytest.mark.skipif(not find_spec("torchrec"), reason="needs TorchRec: make distributed"),
    pytest.mark.filterwarnings("ignore::reclick.ReclickWarning"),
]

HERE = Path(__file__).parent
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def launch(folder, *arguments):
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    own = {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder, env=os.environ | own, capture_output=True, text=True, timeout=900,
    )  # fmt: skip


def findings(folder, name, count, ended):
    paths = [folder / f"{name}-{rank}.json" for rank in range(count)]
    assert all(path.exists() for path in paths), ended.stderr[-6000:]
    return [json.loads(path.read_text()) for path in paths]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    for name, rows in zip(("first", "second"), cases.halves(), strict=True):
        rows.write_csv(folder / f"{name}.csv")
    alone = reclick.train(folder / "first.csv", settings=cases.UNBROKEN)
    for name in ("alone", "updated"):
        alone.save(folder / name)
    return folder


@pytest.fixture(scope="module")
def ended(folder):
    return launch(folder, *TORCHRUN, "--nproc-per-node=2", HERE / "job.py", "first")


@pytest.fixture(scope="module")
def found(folder, ended):
    """By rank."""
    return findings(folder, "first", 2, ended)


def stored(model):
    version = model / "versions" / (model / "CURRENT").read_text().strip()
    return {
        f"{file.stem}/{name}": values
        for file in version.glob("bank-*.safetensors")
        for name, values in safetensors.torch.load_file(file).items()
    }


def assert_same_model(model, expected, rows):
    torch.testing.assert_close(stored(model), stored(expected), rtol=2e-3, atol=2e-4)
    scores = [reclick.load(each).predict(rows) for each in (model, expected)]
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.parametrize(("number", "case"), list(enumerate(cases.CASES)))
def test_two_ranks_train_the_model_of_one_process(folder, found, tmp_path, number, case):
    alone, rows = cases.trained(case), cases.CASES[case][0]()
    alone.save(tmp_path)
    assert_same_model(folder / f"case-{number}", tmp_path, rows)
    summary = reclick.load(folder / f"case-{number}").summary
    assert (summary["ranks"], summary["members"]) == (2, alone.summary["members"])
    for own, expected in zip(summary["passes"], alone.summary["passes"], strict=True):
        assert (own["rows"], own["trial"]) == (expected["rows"], expected["trial"])
        assert own["train_loss"] == pytest.approx(expected["train_loss"], abs=1e-4)
    for rank in found:
        np.testing.assert_allclose(rank[case], alone.predict(rows.head(20)), atol=1e-4)


def test_ranks_store_the_signals_and_catch_up(folder, found):
    number = list(cases.CASES).index("signals with a lag, and hard negatives")
    model = folder / f"case-{number}"
    summary = reclick.load(model).summary
    assert (summary["caught_up"], summary["settings"]["negatives"]["sampling"]) == (100, "hard")
    assert pl.read_parquet(current(model) / "signals.parquet")["part"].to_list() == [0] * 500


def test_each_row_is_trained_once_and_a_users_rows_on_one_rank(found):
    users, items = ([[row[at] for row in rank["rows"]] for rank in found] for at in (0, 1))
    assert sorted(items[0] + items[1]) == list(range(1, 302))
    assert min(map(len, items)) > 100
    assert not set(users[0]) & set(users[1])


def test_a_reset_clears_each_shard_and_draws_its_part_of_one_table(found):
    lookup = Lookup((Field("item", "item"),), 8)
    bank = create_bank([lookup], {"item": 11}, EmbeddingSettings(), torch.device("cpu"))
    bank.reset([1])
    first, second = (rank["reset"] for rank in found)
    assert (first["state"], second["state"]) == ([0] * 6, [0] * 5)
    assert first["weights"] + second["weights"] == bank.tables["main/item"].weights.tolist()
    assert not np.intersect1d(first["weights"], second["weights"]).size


def test_the_replicas_agree_despite_dropout_and_batch_statistics(found):
    for name in ("statistics", "statistics, updated"):
        assert found[0][name] == found[1][name]
    assert found[0]["statistics"] != found[0]["statistics, updated"]


def test_rank_0_alone_prints_and_writes(folder, found):
    said = found[0]["train"]
    assert json.loads(said["out"])["ranks"] == 2
    assert "on 2 ranks with TorchRec" in said["err"]
    assert len((folder / "passes.jsonl").read_text().splitlines()) == 3
    commands = {name: each for name, each in found[1].items() if "status" in each}
    assert len(commands) == 8
    for name, each in commands.items():
        assert each == {"status": found[0][name]["status"], "out": "", "err": ""}


def test_the_result_is_an_ordinary_model_folder(folder, found, tmp_path):
    def files(model):
        return sorted(path.relative_to(model) for path in model.rglob("*"))

    assert files(folder / "trained") == files(folder / "alone")
    for name in ("trained", "alone"):
        model = reclick.load(folder / name)
        model.update(folder / "second.csv")
        model.save(tmp_path / name)
    assert_same_model(tmp_path / "trained", tmp_path / "alone", cases.clicks())
    assert found[0]["update"]["status"] == 0
    assert_same_model(folder / "updated", tmp_path / "alone", cases.clicks())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("adam", ["embeddings.optimizer=adam", "--preset paper", "embeddings.optimizer=adagrad"]),
        ("batch_l2", ["embeddings.batch_l2=1"]),
        ("predict", ["Only train and update"]),
        ("other data", ["Rank 1 differs", "training data"]),
        ("no data", ["On rank 1", "absent.csv"]),
    ],
)
def test_what_cannot_work_is_refused_by_name(folder, found, name, words):
    said = found[0][name]
    assert said["status"] == 2
    assert all(word in said["err"] for word in words), said["err"]
    assert not (folder / "refused" / "CURRENT").exists()


def test_a_signal_to_one_rank_stops_all_and_one_process_resumes(folder, found, run):
    assert found[0]["stopped"]["status"] == 143
    shutil.copytree(folder / "stopped", "model")
    flags = cases.flags(cases.UNBROKEN)
    resumed = run("train", folder / "first.csv", *flags, "--out", "model", "--resume")
    assert "Resuming at step 4 of pass 2" in resumed.out
    assert_same_model(Path("model"), folder / "alone", cases.clicks())


def test_a_killed_rank_ends_the_job_and_three_ranks_resume(folder, found, ended):
    assert ended.returncode != 0
    assert "A rank has died" in ended.stderr
    assert "forcefully exiting" not in ended.stderr
    assert not (folder / "killed" / "CURRENT").exists()
    resumed = findings(folder, "resume", 3, launch(folder, HERE / "job.py", "resume"))[0]["resumed"]
    assert "Resuming at step 3 of pass 2" in resumed["out"], resumed
    assert "on 3 ranks" in resumed["out"]
    assert_same_model(folder / "killed", folder / "alone", cases.clicks())
    assert {path.name for path in (folder / "killed").iterdir()} == {".lock", "CURRENT", "versions"}


def test_the_planner_counts_the_optimisers_state(monkeypatch):
    from reclick.embeddings import sharded_plan

    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * sharded_plan._SHARE_OF_MEMORY
    shapes, cpu = ((int(0.6 * room) // (4 * 64), 64),), torch.device("cpu")
    assert sharded_plan._plan(shapes, "rowwise-adagrad", cpu, 1).plan
    with pytest.raises(reclick.InputError, match="do not fit"):
        sharded_plan._plan(shapes, "adagrad", cpu, 1)
