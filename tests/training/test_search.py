"""The search of `auto`, on made-up validation curves, and then on real training."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import easy_to_memorise

import reclick
from reclick.data.batches.samples import Samples
from reclick.embeddings.settings import Regularisers
from reclick.metrics import auc
from reclick.model.calibration import Calibration
from reclick.training.measured import Measured
from reclick.training.results import PassResult, Results
from reclick.training.schedules.auto import Search
from reclick.training.settings import TrainingSettings


def race(value_of, stated=None, thin=(), noise=0.0, **options):
    """Runs the search with `value_of(method, strength, muted, epoch)` in place of training."""
    chosen = TrainingSettings(**options)
    results, available = Results(chosen.metric), {0}
    search = Search(results, chosen, Regularisers(**stated or {}), thin)
    foreseen = {}
    for plan in search.passes():
        number = len(results) + 1
        for each in (each for course in search.expected for each in course):
            foreseen.setdefault((each.trial.name, each.epoch), each)
        if guess := foreseen.get((plan.trial.name, plan.epoch)):
            assert guess.after in (None, plan.after), "it was expected to start elsewhere"
            assert replace(guess, after=plan.after, keeping=plan.keeping) == plan
        assert plan.after in (None, number - 1, *available), "its weights were not kept"
        available = (available | {number - 1}) & plan.keeping
        trial = search.trial_of(SimpleNamespace(trial=plan.trial.name))
        strength = plan.overrides.get(trial.method, 0)
        varies_a_column = bool({"muted", "strengths"} & plan.overrides.keys())
        value = value_of(trial.method, strength, varies_a_column, plan.epoch)
        result = PassResult.model_construct(
            number=number, epoch=plan.epoch, trial=plan.trial.name, rate=plan.rate,
            after=plan.after, warm_up=False, elapsed=60 * number, valid={chosen.metric: value},
            noise=noise,
        )  # fmt: skip
        results.passes.append(result)
    return results


def peaking(winner, best_strength=30):
    def value_of(method, strength, muted, epoch):
        if method != winner:
            return 0.70 - 0.01 * (epoch - 1)
        miss = abs(np.log(strength / best_strength)) if strength else 0
        return 0.75 - 0.004 * (epoch - 5) ** 2 - 0.005 * miss

    return value_of


def passes_of(results, method):
    return [each for each in results.passes if each.trial.startswith(method)]


@pytest.mark.parametrize("winner", ["meda", "lazy_l2", "staleness"])
def test_a_slow_starter_wins_and_losers_are_dropped_early(winner):
    results = race(peaking(winner))
    assert (results.best().trial.split()[0], results.best().epoch) == (winner, 5)
    for loser in {"meda", "lazy_l2", "staleness"} - {winner}:
        assert max(each.epoch for each in passes_of(results, loser)) == 2 + (loser == "lazy_l2")


@pytest.mark.parametrize("strength", [10 / 3, 30, 270])
def test_the_strength_is_found_in_either_direction(strength):
    assert race(peaking("lazy_l2", strength)).best().trial == f"lazy_l2 {strength:.3g}"


@pytest.mark.parametrize(("effect", "is_tuned"), [(0.002, False), (0.004, True), (-0.004, True)])
def test_the_strength_is_tuned_only_if_the_decay_has_a_clear_effect(effect, is_tuned):
    def value_of(method, strength, muted, epoch):
        return 0.7 if epoch == 1 else 0.72 + effect * bool(strength)

    trials = {each.trial for each in race(value_of, noise=0.001).passes}
    assert (trials > {"meda", "lazy_l2 30", "staleness 2"}) == is_tuned


def test_a_rate_cut_goes_back_to_the_peak():
    results = race(peaking("lazy_l2"))
    cut = next(each for each in passes_of(results, "lazy_l2 30") if each.rate < 1)
    assert cut.after == results.best().number


def test_a_thin_column_is_dropped_where_that_pays():
    for gain, name in ((0.01, "meda without user"), (-0.01, "meda")):
        results = race(lambda *at, gain=gain: peaking("meda")(*at) + gain * at[2], thin=("user",))
        assert results.best().trial == name


def test_under_a_decay_the_thinnest_column_gets_a_strength_of_its_own():
    results = race(lambda *at: peaking("lazy_l2")(*at) + 0.01 * at[2], thin=("user", "ad"))
    assert results.best().trial == "lazy_l2 30, user x10"


def test_an_ensemble_of_nearly_every_pass_takes_none_that_overfits():
    assert {each.trial for each in race(peaking("lazy_l2"), epochs=5, ensemble=4).passes} == {
        "meda"
    }


def test_a_warm_up_is_not_searched(clicks):
    options = {"loss": "bpr", "epochs": 2, "batch_size": 800, "settings": {"loss.bce_warmup": 1}}
    assert reclick.train(clicks, **options).summary["settings"]["schedule"] == "meda"
    with pytest.raises(reclick.InputError, match="repeat the warm-up"):
        reclick.train(clicks, schedule="auto", **options)


def test_a_stated_decay_is_not_searched():
    trials = {each.trial for each in race(peaking("direct"), {"staleness": 1}).passes}
    assert trials == {"meda", "direct"}


def test_a_small_budget_goes_to_one_method():
    assert [each.trial for each in race(peaking("staleness"), epochs=5).passes] == [
        "meda",
        *["staleness 2"] * 4,
    ]


def test_no_pass_would_end_after_the_minutes():
    assert len(race(peaking("lazy_l2"), max_minutes=7.5)) == 7


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.integers(0, 10**6),
    st.integers(1, 45),
    st.integers(1, 8),
    st.sampled_from(["epochs", "max_epochs"]),
    st.sampled_from(["auc", "logloss"]),
)
def test_any_curves_stay_within_the_budget(seed, budget, ensemble, limit, metric):
    random, ensemble = np.random.default_rng(seed), min(ensemble, budget)
    results = race(
        lambda *at: 0.7 + 0.003 * at[3] + random.normal(0, 0.01),
        thin=("user",), metric=metric, ensemble=ensemble, **{limit: budget},
    )  # fmt: skip
    assert (results.passes[0].trial, results.passes[0].epoch) == ("meda", 1)
    assert ensemble <= len(results)
    assert len(results) == budget if limit == "epochs" else len(results) <= budget + ensemble - 1


def test_an_ensemble_runs_more_passes_only_if_it_lacks_good_ones():
    plenty, scarce = peaking("lazy_l2"), peaking("nothing")
    assert len(race(plenty, ensemble=4)) == len(race(plenty))
    assert len(race(scarce, ensemble=12)) > len(race(scarce))


def test_by_default_it_stops_overfitting_and_says_how(run):
    rows = easy_to_memorise()
    rows.head(10_000).write_csv("log.csv")
    rows.tail(2000).write_csv("valid.csv")
    flags = [
        "--valid",
        "valid.csv",
        "--batch-size",
        512,
        "--set",
        "max_epochs=12",
        "--log",
        "passes.jsonl",
    ]
    done = run("train", "log.csv", "--out", "model", "--json", *flags)
    summary, choice = done.json, done.json["choice"]
    curve = [each["valid"]["auc"] for each in summary["passes"]]
    assert summary["valid"]["auc"] == max(curve) > curve[0]
    assert {each["name"].split()[0] for each in choice["trials"]} == {
        "meda",
        "lazy_l2",
        "staleness",
    }
    assert choice["trials"][0]["name"] == choice["trial"]
    assert f"{max(curve) - curve[0]:+.4f} against one epoch" in " ".join(done.err.split())
    assert list(map(json.loads, Path("passes.jsonl").read_text().splitlines())) == summary["passes"]
    assert reclick.load("model").evaluate("valid.csv")["auc"] == max(curve)


@pytest.mark.parametrize(("noise", "keeps_the_first"), [(0.0, False), (1.0, True)])
def test_one_epoch_is_kept_against_a_gain_within_noise(noise, keeps_the_first, monkeypatch):
    monkeypatch.setattr(Measured, "noise_against", lambda *_: noise)
    model = reclick.train(
        easy_to_memorise().head(4000), settings={"max_epochs": 8, "signals": False}
    )
    aucs, summary = [each["valid"]["auc"] for each in model.summary["passes"]], model.summary
    assert max(aucs) > aucs[0]
    assert summary["kept_pass"] == 1 + (0 if keeps_the_first else np.argmax(aucs))
    assert summary["valid"]["auc"] == pytest.approx(aucs[summary["kept_pass"] - 1])
    assert ("by more than noise" in summary["choice"]["reason"]) == keeps_the_first


def test_the_noise_between_two_passes_is_their_differences_spread_over_new_samples():
    random, schema = np.random.default_rng(0), SimpleNamespace(is_real=lambda _: False, outcomes=())

    def drawn():
        labels = random.integers(2, size=(1000, 1)).astype(np.float32)
        shared = labels[:, 0] + random.normal(size=1000)
        samples = Samples({}, np.arange(1000), labels, np.ones(1000, np.float32))
        return samples, *(shared + random.normal(0, 0.3, 1000) for _ in range(2))

    draws = [drawn() for _ in range(200)]
    spread = np.std([auc(s.labels[:, 0], a) - auc(s.labels[:, 0], b) for s, a, b in draws])
    samples, one, other = draws[0]
    measured = Measured(SimpleNamespace(schema=schema), samples, one, Calibration())
    assert measured.noise_against(other, "auc") == pytest.approx(spread, rel=0.2)


def test_a_trial_is_the_run_that_its_settings_give(clicks):
    options = {"batch_size": 800, "keep": "last", "schedule": "direct", "epochs": 2}
    alone = reclick.train(clicks, settings={"embeddings.staleness": 2}, **options)
    raced = reclick.train(clicks, batch_size=800, epochs=8).summary["passes"]
    second = next(each for each in raced if (each["trial"], each["epoch"]) == ("staleness 2", 2))
    assert second["valid"] == alone.summary["passes"][1]["valid"]


def test_a_refit_trains_on_the_validation_rows_and_not_on_the_test_rows(clicks):
    rows = clicks.drop("timestamp")
    options = {"test": rows[3500:], "epochs": 3, "batch_size": 200}
    plain = reclick.train(rows[:2500], valid=rows[2500:3500], **options)
    refit = reclick.train(rows[:2500], valid=rows[2500:3500], settings={"refit": True}, **options)
    assert refit.summary["valid"] == plain.summary["valid"]
    assert {each["rows"] for each in refit.summary["passes"][3:]} == {3500}
    assert refit.evaluate(rows[2500:3500])["auc"] > plain.summary["valid"]["auc"]
    assert refit.evaluate(rows[3500:])["auc"] == refit.summary["test"]["auc"]
    with pytest.raises(reclick.AlreadyTrainedError):
        refit.update(rows[2500:3500])


def test_the_slices_of_a_refitted_model_keep_their_names(clicks):
    rows = clicks.select("label", side=pl.lit("x"))
    valid = rows[3000:].with_columns(side=pl.lit("y"))
    train = pl.concat([rows[:600], rows[600:1000].with_columns(side=pl.lit("y"))])
    model = reclick.train(train, valid=valid, epochs=1, batch_size=500, settings={"refit": True})
    (side,) = (s for s in model.summary["evidence"]["valid"]["slices"] if s["by"] == "value")
    assert [(each["name"], each["rows"]) for each in side["slices"]] == [("y", 1000)]


def test_after_a_refit_only_the_test_rows_wait_for_an_update(clicks):
    settings = {"refit": True, "catch_up": False}
    model = reclick.train(clicks[:3000], epochs=1, batch_size=200, settings=settings)
    assert model.update(clicks[3000:])["passes"][0]["rows"] == 300 + 1000
