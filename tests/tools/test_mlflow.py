import os
from pathlib import Path

import numpy as np

import reclick

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
import mlflow


def test_a_run_and_its_update_are_logged_and_score_raw_rows(run, clicks, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    clicks[:3000].write_csv("log.csv")
    clicks[3000:].write_csv("next.csv")
    rows = clicks[3000:].drop("label").to_pandas()
    flags = "--mlflow", "--json"
    for command in (
        ("train", "log.csv", "--epochs", 2, "--out", "model"),
        ("update", "model", "next.csv"),
    ):
        result, client = run(*command, *flags), mlflow.MlflowClient()
        logged, summary = mlflow.last_active_run(), result.json
        assert (logged.info.status, logged.data.params["network.name"]) == ("FINISHED", "dnn")
        assert logged.data.metrics["valid/auc"] == summary["valid"]["auc"]
        losses = client.get_metric_history(logged.info.run_id, "pass/train_loss")
        assert [e.value for e in losses] == [e["train_loss"] for e in summary["passes"]]
        report = client.download_artifacts(logged.info.run_id, "report.html", str(tmp_path))
        assert "<svg" in Path(report).read_text(encoding="utf-8")
        uri = result.err.partition("Logged to MLflow as ")[2].split()[0].rstrip(".")
        scores = mlflow.pyfunc.load_model(uri).predict(rows)
        np.testing.assert_array_equal(scores, reclick.load("model").predict(rows))
    assert not list(tmp_path.rglob("*.pkl"))


def test_a_store_that_cannot_be_used_fails_before_training(run, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://store")
    result = run("train", "absent.csv", "--out", "model", "--mlflow")
    assert (result.status, "Check MLFLOW_TRACKING_URI" in result.err) == (2, True)
