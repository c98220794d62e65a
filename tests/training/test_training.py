import numpy as np
import polars as pl
import pytest
import torch
from folders import current
from logs import FEW_STEPS, easy_to_memorise, events_with_taste
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from threadpoolctl import ThreadpoolController

import reclick
from reclick.training.trainer import Trainer


def curve(model, metric="auc"):
    return [result["valid"][metric] for result in model.summary["passes"]]


def test_numpy_has_one_thread_while_passes_run_and_gets_its_others_back(clicks, monkeypatch):
    blas = ThreadpoolController().select(prefix="libscipy_openblas")
    if not blas.info():
        pytest.skip("This NumPy does not bring OpenBLAS.")

    def threads():
        return {each["num_threads"] for each in blas.info()}

    seen, feed = [], Trainer.feed
    monkeypatch.setattr(Trainer, "feed", lambda *given: seen.append(threads()) or feed(*given))
    with blas.limit(limits=2):
        reclick.train(clicks, epochs=1, **FEW_STEPS)
        assert (seen[0], seen[-1], threads()) == ({1}, {1}, {2})


def test_one_epoch_of_meda_is_ordinary_training(clicks):
    meda, direct = (
        reclick.train(clicks, schedule=name, epochs=1, **FEW_STEPS) for name in ("meda", "direct")
    )
    np.testing.assert_array_equal(meda.predict(clicks), direct.predict(clicks))


@pytest.mark.parametrize("network", ["dnn", "deepfm"])
def test_meda_cures_one_epoch_overfitting(network):
    options = {"model": network, "epochs": 4, "batch_size": 128}
    meda, direct = (
        reclick.train(easy_to_memorise(), schedule=s, **options) for s in ("meda", "direct")
    )
    assert curve(direct)[-1] < curve(direct)[0] - 0.03
    assert curve(meda)[-1] > curve(direct)[-1] + 0.03
    assert (
        meda.summary["passes"][-1]["train_loss"] > 0.6 > direct.summary["passes"][-1]["train_loss"]
    )


def test_early_stopping_returns_the_best_pass():
    rows = easy_to_memorise()
    model = reclick.train(
        rows.head(10_000), valid=rows.tail(2000), schedule="direct", batch_size=128
    )
    assert (model.summary["kept_pass"], len(curve(model))) == (1, 4)
    assert (
        model.evaluate(rows.tail(2000))["auc"] == model.summary["valid"]["auc"] == max(curve(model))
    )


def test_keep_last_and_another_metric():
    train, valid = easy_to_memorise().head(4000), easy_to_memorise().tail(1000)
    last = reclick.train(train, valid=valid, schedule="direct", epochs=4, keep="last")
    assert last.evaluate(valid)["auc"] == curve(last)[-1] < max(curve(last))
    by_loss = reclick.train(train, valid=valid, epochs=4, metric="logloss", **FEW_STEPS)
    assert by_loss.evaluate(valid)["logloss"] == min(curve(by_loss, "logloss"))


def test_test_rows_choose_nothing(clicks):
    rows = clicks.drop("timestamp")
    options = {"valid": rows[3000:3500], "epochs": 3}
    tests = (rows.tail(500), rows.tail(500).with_columns(label=1 - pl.col("label"), item=-1))
    first, second = (
        reclick.train(rows.head(3000), test=test, **options, **FEW_STEPS) for test in tests
    )
    np.testing.assert_array_equal(first.predict(rows), second.predict(rows))


def test_evaluate_repeats_the_test_of_an_event_log():
    events = events_with_taste(3000)
    model = reclick.train(
        events[:2400], valid=events[2400:2700], test=events[2700:], epochs=1, **FEW_STEPS
    )
    assert model.summary["test"].items() <= model.evaluate(events[2700:]).items()


def test_evaluate_measures_what_predict_gives(model, clicks):
    expected = roc_auc_score(clicks["label"], model.predict(clicks.drop("label")))
    assert model.evaluate(clicks)["auc"] == pytest.approx(expected)


def test_the_seed_decides_and_global_state_is_left_alone(clicks):
    state = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (
            reclick.train(clicks, epochs=2, seed=s, **FEW_STEPS).predict(clicks) for s in (1, 1, 2)
        )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "options",
    [
        {"settings": {"embeddings.engine": "torch"}},
        pytest.param(
            {"device": "cuda"},
            marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
        ),
    ],
)
def test_the_pytorch_bank_trains_the_same_model(clicks, options):
    shared = {"model": "din", "epochs": 2, "batch_size": 1024}
    fast, plain = reclick.train(clicks, **shared), reclick.train(clicks, **shared, **options)
    np.testing.assert_allclose(plain.predict(clicks), fast.predict(clicks), atol=2e-3)


def test_it_comes_near_the_true_probabilities():
    log = reclick.simulate(40_000, users=100, items=100)
    test = log.tail(4000)
    model = reclick.train(log, epochs=2, batch_size=256)
    assert (
        model.summary["test"]["auc"] > roc_auc_score(test["label"], test["true_probability"]) - 0.05
    )
    assert np.abs(model.predict(test) - test["true_probability"].to_numpy()).mean() < 0.07


def test_weights_undo_down_sampling():
    log = reclick.simulate(30_000, users=20, items=20).drop("timestamp")
    kept = log.filter((pl.col("label") == 1) | (pl.int_range(pl.len()) % 5 == 0))
    weighted = kept.with_columns(weight=5 - 4 * pl.col("label"))
    assert reclick.train(kept, epochs=1, batch_size=128).evaluate(log)["calibration"] > 1.5
    assert reclick.train(weighted, epochs=1, batch_size=128).evaluate(log)[
        "calibration"
    ] == pytest.approx(1, abs=0.1)


def test_an_unseen_id_is_scored_like_a_rare_one():
    random = np.random.default_rng(0)
    rare = random.random(8000) < 0.3
    frame = pl.DataFrame(
        {
            "item": np.where(rare, 100 + np.arange(8000), random.integers(10, size=8000)),
            "label": (random.random(8000) < np.where(rare, 0.9, 0.1)).astype(int),
        }
    )
    scores = reclick.train(frame, epochs=1).predict(pl.DataFrame({"item": ["new", None, "3"]}))
    assert scores == pytest.approx([0.9, 0.9, 0.1], abs=0.08)


def test_position_is_trained_on_and_fixed_when_scoring():
    random = np.random.default_rng(0)
    position = random.integers(1, 4, 6000)
    label = (random.random(6000) < 0.6 / position).astype(int)
    frame = pl.DataFrame(
        {"item": random.integers(5, size=6000), "position": position, "label": label}
    )
    model = reclick.train(frame, epochs=1)
    scores = model.predict(pl.DataFrame({"item": 1, "position": [1, 3]}))
    assert scores == pytest.approx(model.predict(pl.DataFrame({"item": [1]})).repeat(2))
    assert scores[0] == pytest.approx(0.6, abs=0.08)


@pytest.mark.parametrize("setting", ["learning_rate", "embeddings.learning_rate"])
def test_a_loss_that_is_not_finite_names_its_cause(clicks, setting):
    with pytest.raises(reclick.TrainingError, match=f"likely cause is that {setting} is too high"):
        reclick.train(clicks, settings={setting: 1e30})


def test_a_metric_that_validation_cannot_give(clicks):
    with pytest.raises(reclick.InputError, match=r"user_auc cannot pick.*no user or group column"):
        reclick.train(clicks.drop("user"), metric="user_auc")


def test_an_event_log_of_ids_alone_gets_wide_tables_and_more_negatives():
    events = events_with_taste(2000).drop("time")
    model = reclick.train(events, epochs=6)
    chosen = model.summary["settings"]
    assert (chosen["network"]["name"], chosen["embeddings"]["dim"]) == ("deepfm", 128)
    assert model.summary["passes"][0]["rows"] == 5 * 1600
    assert model.summary["test"]["auc"] > 0.9
    stated = reclick.train(events, epochs=1, model="dnn", settings={"negatives.count": 1}).summary
    assert stated["settings"]["network"]["hidden"] == [200, 80]
    assert stated["passes"][0]["rows"] == 2 * 1600


def test_l2_shrinks_the_embeddings(clicks, tmp_path):
    def norm(l2):
        reclick.train(clicks, epochs=1, settings={"embeddings.l2": l2}).save(tmp_path)
        return load_file(current(tmp_path) / "bank-0.safetensors")["weights/main/item"].norm()

    assert norm(1) < norm(0) / 2
