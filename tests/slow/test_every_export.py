"""Every network and loss, exported and run on raw rows. `make test-export` runs these."""

import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from exports import new_rows, rich_log, trained
from logs import in_history

import reclick
from reclick.losses import LOSSES
from reclick.networks import NETWORKS

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

LOG = rich_log()
CASES = {
    "dnn": ("ziln", {"encoding.numbers": "scaled", "network.pooling": "mean"}),
    "din": ("bpr", {"network.attention_activation": "dice", "network.softmax": False}),
    "dien": ("bce", {"network.activation": "dice", "ensemble": 2, "schedule": "meda", "epochs": 2}),
    "mimn": ("bce", {"network.activation": "prelu"}),
    "adfm": ("bce", {"network.top_k": 3, "history.columns": ""}),
    "deepfm": ("smooth-auc", {}),
    "fibinet": ("mse", {}),
    "onn": ("bce", {"calibration.negative_rate": 0.1}),
    "mmoe": ("bce", {"network.experts": 2}),
    "dcnv2": ("bce", {"network.rank": 4, "network.dropout": 0.2}),
}


def agree(model, rows, out, **options):
    reclick.export(model, out, **options)
    expected = model.predict(rows)
    assert len(np.unique(expected)) > 5
    np.testing.assert_allclose(
        reclick.load_export(out).predict(rows), expected, rtol=1e-5, atol=1e-5 * expected.std()
    )


def test_none_is_left_out():
    assert {*CASES, "finalmlp"} >= NETWORKS._built_in
    assert {loss for loss, _ in CASES.values()} >= LOSSES._built_in


@pytest.mark.parametrize("name", CASES)
def test_a_network_scores_raw_rows_as_it_did(name, tmp_path):
    loss, settings = CASES[name]
    log = LOG
    if loss in ("mse", "ziln"):
        log = LOG.with_columns(label=pl.col("label") * pl.col("price") * 1e4)
    options = {key: value for key, value in settings.items() if "." not in key}
    dotted = {key: value for key, value in settings.items() if "." in key}
    agree(trained(log, dotted, model=name, loss=loss, **options), new_rows(log), tmp_path)


def test_given_histories_with_no_user_and_no_numbers_after_an_update(tmp_path):
    log = in_history(600).drop("user")
    model = reclick.train(log, model="finalmlp", schedule="meda-incremental", banks=2)
    model.update(later := in_history(700).drop("user").with_columns(pl.col("item") + 3))
    long = pl.Series([list(range(8)) * 100] * 20)
    agree(model, pl.concat([later, later[:20].with_columns(item_history=long)]), tmp_path)


def test_the_examples_own_network_and_loss(tmp_path):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_network.py"))
    log = LOG.select("label", "user", "item", "price")
    model = reclick.train(log, model="fwfm", loss="focal", schedule="direct", epochs=1)
    agree(model, log, tmp_path)
