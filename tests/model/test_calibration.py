import numpy as np
import polars as pl
import pytest
from logs import events_with_taste

import reclick
from reclick.model.calibration import Calibration, sigmoid


@pytest.fixture(scope="module")
def log():
    return reclick.simulate(20_000, users=30, items=20).drop("timestamp")


def test_platt_scaling_finds_the_true_line():
    random = np.random.default_rng(0)
    logits = random.normal(40, 10, 50_000)
    labels = random.random(50_000) < sigmoid(0.2 * logits - 10)
    fitted = Calibration().fitted(logits, labels * 1.0, np.ones(50_000))
    assert (fitted.slope, fitted.intercept) == pytest.approx((0.2, -10), rel=0.04)


@pytest.mark.parametrize("sign", [1, -1, 0])
def test_it_keeps_the_order_on_separable_reversed_and_constant_scores(sign):
    logits, labels = sign * np.linspace(-3, 3, 100), np.arange(100) // 50 * 1.0
    scores = Calibration().fitted(logits, labels, np.ones(100))(logits)
    assert (np.sign(np.diff(scores)) == sign).all()
    assert scores.mean() == pytest.approx(0.5, abs=0.01)


def test_it_follows_logits_that_have_been_shifted_and_stretched():
    calibration, logits = Calibration(slope=0.5, intercept=-2), np.linspace(-3, 5, 9)
    moved = 3 * logits + 7
    np.testing.assert_allclose(calibration.carried_over(logits, moved)(moved), calibration(logits))


@pytest.mark.parametrize("loss", ["bpr", "smooth-auc"])
def test_a_ranking_loss_is_calibrated_and_the_folder_keeps_that(log, loss, tmp_path):
    options = {"loss": loss, "epochs": 2, "schedule": "direct", "batch_size": 1000}
    reclick.train(log, settings={"loss.bce_mix": 0}, **options).save(tmp_path)
    model = reclick.load(tmp_path)
    raw = reclick.train(log, settings={"loss.bce_mix": 0, "calibration.method": "none"}, **options)
    assert (model.score_kind, raw.score_kind) == ("probability", "ranking")
    assert model.evaluate(log)["calibration"] == pytest.approx(1, abs=0.07)
    assert model.evaluate(log)["logloss"] < raw.evaluate(log)["logloss"]
    assert model.evaluate(log)["auc"] == pytest.approx(raw.evaluate(log)["auc"])


@pytest.mark.parametrize(
    ("valid", "method"), [("split", "auto"), ("complete", "auto"), ("split", "none")]
)
def test_a_stated_down_sampling_rate_is_undone(log, valid, method):
    kept = log.filter((pl.col("label") == 1) | (pl.int_range(pl.len()) % 5 == 0))
    settings = {"calibration.negative_rate": 0.2, "calibration.method": method}
    model = reclick.train(
        kept,
        valid=log if valid == "complete" else None,
        epochs=1,
        batch_size=128,
        settings=settings,
    )
    assert model.evaluate(log)["calibration"] == pytest.approx(1, abs=0.1)
    assert model.summary["valid"]["calibration"] == pytest.approx(1, abs=0.1)
    assert "20% of the negatives" in model.score_note


def test_sampled_negatives_give_only_a_ranking_and_every_command_says_so(run):
    events_with_taste(1000).write_csv("events.csv")
    trained = run("train", "events.csv", "--out", "model", "--epochs", 1)
    said = [
        trained.out,
        run("evaluate", "model", "events.csv").out,
        run("predict", "model", "events.csv").err,
    ]
    assert all("only a ranking" in text for text in said)
