"""A program that was written against release 0.1.0, and the files that the release stored.

These tests pass on that release too. When one fails, fix the source and leave the test as it is.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
import torch
from surface import surface

import reclick
from reclick import losses, networks, nn
from reclick.metrics import auc

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
SCORED = pl.read_csv(STORED / "scores.csv")
LOG = reclick.simulate(3000, users=40, items=30, seed=3).drop("true_probability", "category")
PAST, NEXT = LOG[:2400], LOG[2400:]
ITEMS = pl.DataFrame({"item": range(30), "brand": [f"b{item % 4}" for item in range(30)]})
QUICK = {"schedule": "direct", "epochs": 2, "batch_size": 128, "progress": False}


def test_no_argument_flag_or_setting_of_the_release_is_lost():
    released = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()[1:]
    assert sorted(set(released) - surface()) == []


def test_the_stored_export_gives_the_stored_scores():
    exported = reclick.load_export(STORED / "export", threads=1, providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(exported.predict(SCORED), SCORED["score"], atol=1e-5)
    newer = STORED / "next.csv"
    expected = reclick.load(STORED / "model").predict(SCORED, events=newer)
    assert np.abs(expected - SCORED["score"].to_numpy()).max() > 1e-4
    np.testing.assert_allclose(exported.predict(SCORED, events=newer), expected, atol=1e-5)


def test_a_model_is_trained_scored_updated_and_rolled_back(tmp_path):
    roles = {"label": "label", "user": "user", "item": "item", "time": "timestamp"}
    described = reclick.inspect(PAST, join=ITEMS, ignore=["device"], **roles)
    found = {column["name"]: column["role"] for column in described["columns"]}
    assert (found["user"], found["device"], found["price"]) == ("user", "ignored", "number")
    assert described.keys() >= {"format", "kind", "split", "parts", "notes", "warnings"}

    (config := tmp_path / "settings.toml").write_text("[network]\nhidden = [16]\n")
    passes, folder = [], tmp_path / "model"
    model = reclick.train(
        PAST, join=ITEMS, model="din", history=5, dim=4, seed=1, metric="auc", keep="last",
        config=config, settings={"learning_rate": 0.01}, checkpoints=folder, resume=True,
        callback=passes.append, **roles, **QUICK,
    )  # fmt: skip
    summary = model.summary
    assert type(summary) is dict
    assert passes == summary["passes"]
    assert ([each["epoch"] for each in passes], summary["kept_pass"]) == ([1, 2], 2)
    assert summary["settings"]["network"]["hidden"] == [16]
    assert summary["test"].keys() >= {"auc", "user_auc", "logloss"}
    assert (model.score_kind, model.periods) == ("probability", [])

    scores, unseen = model.predict(NEXT, return_unseen=True)
    assert (scores.dtype, unseen["item"]) == (np.float64, 0)
    blocks = pl.concat(model.predict_blocks(NEXT, carry=["user"]))
    assert blocks.to_dict(as_series=False) == {"user": [*NEXT["user"]], "score": [*scores]}
    measured = model.evaluate(NEXT, against=model, by="device")
    assert measured["auc"] == pytest.approx(auc(NEXT["label"].to_numpy(), scores))
    assert measured["auc"] > 0.55
    assert measured.keys() >= {"intervals", "slices", "unseen", "against", "difference"}

    context = NEXT.drop("item", "label").row(0, named=True)
    ranked = model.rank(context, [3, 4, 5], k=2, events=[{"item": 7, "timestamp": 1_705_000_000}])
    assert ranked.columns == ["index", "item", "score"]
    assert ranked["item"].to_list() == [3 + index for index in ranked["index"]]

    model.save(folder)
    loaded = reclick.load(folder, device="cpu")
    assert isinstance(loaded, reclick.Model)
    with pytest.raises(reclick.AlreadyTrainedError):
        loaded.update(PAST, progress=False)
    loaded.update(NEXT, batch_size=64, seed=2, progress=False)
    loaded.save(folder)
    assert len(loaded.periods) == 1
    assert not np.allclose(reclick.load(folder).predict(NEXT), scores)
    assert reclick.rollback(folder) == "000001"
    np.testing.assert_array_equal(reclick.load(folder).predict(NEXT), scores)
    with pytest.raises(reclick.InputError, match="learning_rate"):
        reclick.train(PAST, settings={"learning_rat": 0.1})


def test_a_network_and_a_loss_of_ones_own_are_trained_and_exported(tmp_path):
    @networks.register("released")
    class Released(networks.Network):
        class Settings(networks.NetworkSettings):
            width: int = 2

        def __init__(self, layout, settings):
            super().__init__(layout, settings)
            assert isinstance(layout, networks.Layout)
            assert isinstance(layout.histories[0], networks.History)
            assert layout.item == networks.Field("item", "item")
            self.lookups["all"] = networks.Lookup(layout.all_fields, settings.width, "sum")
            width = len(layout.all_fields) * settings.width + layout.dense + 1
            self.head = torch.nn.Linear(width, layout.outputs)

        def forward(self, inputs: networks.Inputs):
            fields, lengths = inputs["all"], inputs.lengths(self.layout.histories[0].fields[0])
            if self.training:
                batch = inputs.batch
                assert len(batch.labels) == len(batch.weights) == len(batch.dense) == len(fields)
                assert len(batch.ids["item"].values) == len(fields)
            blocks = [fields.reshape(len(fields), -1), inputs.dense, lengths[:, None].log1p()]
            return networks.Output(self.head(torch.cat(blocks, 1)), {"l2": fields.square().mean()})

    @losses.register("released")
    class Brier(losses.Loss):
        class Settings(losses.LossSettings):
            power: float = 1.0

        def __call__(self, outputs, targets: losses.Targets):
            errors = (outputs.sigmoid() - targets.labels).abs() ** self.settings.power
            return (targets.weights[:, None] * errors).mean()

    settings = {"network.width": 3, "loss.power": 2, "history.columns": "item"}
    model = reclick.train(PAST, model="released", loss="released", settings=settings, **QUICK)
    result = reclick.export(model, tmp_path, tables="float32", data=NEXT)
    assert (result["network"], result["data"]["rows"]) == ("released", len(NEXT))
    scores = reclick.load_export(tmp_path).predict(NEXT[:50])
    np.testing.assert_allclose(scores, model.predict(NEXT[:50]), atol=1e-5)


def test_meda_and_the_ranking_losses_work_in_a_loop_of_ones_own():
    table, users = torch.nn.Embedding(8, 1), torch.arange(8) // 4
    optimizer, labels = torch.optim.Adam(table.parameters(), lr=0.1), torch.arange(8.0) % 2
    first = table.weight.detach().clone()
    nn.EmbeddingReset(table, optimizer, min_rows=4).reset()
    assert not torch.equal(table.weight, first)
    banks = nn.EmbeddingBanks(table, optimizer, k=2)
    for _, loss in zip(banks, (nn.SmoothAUCLoss(tau=1.0), nn.BPRLoss()), strict=True):
        for rows in [*nn.UserBatchSampler(users, batch_size=8)] * 60:
            optimizer.zero_grad()
            loss(table(torch.tensor(rows))[:, 0], labels[rows], users[rows]).backward()
            optimizer.step()
    for bank in range(2):
        banks.use(bank)
        assert auc(labels[:4].numpy(), table.weight[:4, 0].detach().numpy()) == 1


def test_the_studies_give_their_results_and_a_report(tmp_path):
    shared = {"model": "dnn", "history": 0, "batch_size": 512, "epochs": 2, "progress": False}
    compared = reclick.compare(PAST, grid={"dim": [2, 4]}, schedule="direct", **shared)
    assert sorted(entry["name"] for entry in compared["ranking"]) == ["dim=2", "dim=4"]
    tuned = reclick.tune(PAST, trials=2, search={"dim": [2, 4]}, schedule="direct", **shared)
    assert [cell["name"] for cell in tuned["cells"]] == ["untuned", "trial 1", "trial 2"]
    assert tuned["settings"]["network.name"] == "dnn"
    diagnosed = reclick.diagnose(PAST, quick=True, **shared)
    assert diagnosed["overfits"] in ("yes", "later", "no", "unknown")
    assert "dim=4" in reclick.report(compared, out=tmp_path / "report.html").read_text("utf-8")


def test_the_commands_take_their_flags_and_print_json(run):
    assert run("simulate", "--out", "log.csv", "--rows", 1500, "--seed", 1, "--json").status == 0
    data = ["log.csv", "--label", "label", "--ignore", "true_probability", "--history", 3]
    assert run("inspect", *data, "--json").json["kind"] == "labelled rows"
    flags = ["--model", "dnn", "--schedule", "meda", "--epochs", 2, "--batch-size", 256]
    flags += ["--set", "network.hidden=[8]", "--log", "passes.jsonl", "--json"]
    summary = run("train", *data, *flags, "--out", "model").json
    assert len(summary["passes"]) == len(pl.read_ndjson("passes.jsonl")) == 2
    scored = run("predict", "model", "log.csv", "--carry", "label", "--json").json
    labels = np.array(scored["carried"]["label"], float)
    measured = run("evaluate", "model", "log.csv", "--by", "device", "--json").json
    assert measured["auc"] == pytest.approx(auc(labels, np.array(scored["scores"])))
    assert run("update", "model", "log.csv").status == 2
    assert run("update", "model", "log.csv", "--force").status == 0
    assert run("rollback", "model", "--json").json == {"version": "000001"}
    assert run("predict", "model", "log.csv", "--out", "scores.parquet").status == 0
    assert pl.read_parquet("scores.parquet")["score"].to_list() == scored["scores"]


@pytest.fixture
def client(tmp_path):
    folder = shutil.copytree(STORED / "model", tmp_path / "model")
    command = [sys.executable, "-m", "reclick", "serve", folder, "--port", "0", "--max-rows", "50"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            urls = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            url = next(filter(None, urls))[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.terminate()


def test_the_routes_answer_with_the_stored_scores(client):
    rows = SCORED.drop("score").to_dicts()
    reply = client.post("/predict", json={"rows": rows, "events": []}).json()
    assert reply["version"] == "000001"
    np.testing.assert_allclose(reply["scores"], SCORED["score"], atol=1e-5)

    item = rows[0].pop("item")
    request = {"context": rows[0], "candidates": [item], "k": 1, "events": []}
    best = {"index": 0, "item": item, "score": pytest.approx(SCORED["score"][0], abs=1e-5)}
    assert client.post("/rank", json=request).json()["items"] == [best]
    refused = client.post("/rank", json=request | {"k": 0})
    assert (refused.status_code, refused.json()["field"]) == (422, "k")
    assert client.post("/predict", json={"rows": rows * 2}).status_code == 413

    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/ready").json()["models"]["control"]["version"] == "000001"
    assert 'reclick_requests_total{route="/rank",status="200"} 1' in client.get("/metrics").text
    assert client.get("/openapi.json").json()["paths"].keys() >= {"/predict", "/rank"}
    assert client.get("/docs").status_code == 200
