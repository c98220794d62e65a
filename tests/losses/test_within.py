"""Which rows a ranking loss pairs, and AUC within a request."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from logs import NO_SIGNALS, NO_SPLIT, requests
from sklearn.metrics import roc_auc_score

import reclick
from reclick.losses import pairs
from reclick.training.fused.stepper import FusedStepper

LOG, LATER = requests(2000).head(7500), requests(2000).tail(2500)
QUICK = {"loss": "smooth-auc", "schedule": "direct", "epochs": 2, "batch_size": 100}


def test_auc_within_a_request_is_the_mean_of_each_requests_own():
    model = reclick.train(LOG, **QUICK)
    scores, clicks = model.predict(LATER).reshape(-1, 5), LATER["click"].to_numpy().reshape(-1, 5)
    metrics, expected = model.evaluate(LATER), np.mean(list(map(roc_auc_score, clicks, scores)))
    assert metrics["request_auc"] == pytest.approx(expected)
    low, high = metrics["intervals"]["request_auc"]
    assert 0.75 < low < expected < high < low + 0.08


@pytest.mark.parametrize(
    ("dropped", "settings", "sizes"),
    [((), {}, {5}), ((), {"loss.within": "user"}, {5, 10, 15}), ("request_id", {}, {5, 10, 15})],
)
def test_pairs_are_a_requests_unless_the_setting_says_a_users(dropped, settings, sizes):
    log = LOG.head(60).with_columns(user=np.repeat(range(6), [5, 10, 15] * 2))
    with (
        mock.patch.object(FusedStepper, "of", return_value=None),
        mock.patch.object(pairs, "loss_by_user", wraps=pairs.loss_by_user) as loss,
    ):
        reclick.train(log.drop(dropped), settings=NO_SPLIT | NO_SIGNALS | settings, **QUICK)
    assert set(loss.call_args.args[3].unique(return_counts=True)[1].tolist()) == sizes


def test_a_users_running_click_rate_is_not_learnt_backwards():
    """Of two rows of a user, the later has the higher rate just when the earlier was the click."""
    random = np.random.default_rng(0)
    user = random.integers(1500, size=24_000)
    clicks = random.random(len(user)) < random.beta(1, 2, 1500)[user]
    log = pl.DataFrame({"user": user, "item": random.integers(50, size=len(user))}).with_columns(
        click=pl.Series(clicks).cast(int), time=1_700_000_000 + 60 * pl.int_range(pl.len())
    )
    past, later = log.head(18_000), log.tail(6000)
    scores = reclick.train(past, **QUICK).predict(later, events=later)
    assert roc_auc_score(later["click"], scores) > 0.5


def test_auto_tries_other_taus_and_shares_of_bce_unless_they_are_stated():
    def tried(**settings):
        model = reclick.train(LOG[:2500], loss="smooth-auc", batch_size=500, settings=settings)
        return " ".join(each["trial"] for each in model.summary["passes"])

    assert "tau" in (names := tried()) and "bce_mix" in names  # noqa: PT018
    assert "tau" not in tried(**{"loss.tau": 0.1})


def test_the_closing_summary_suggests_it_for_a_log_with_requests(run):
    LOG.write_csv("log.csv")
    LOG.drop("request_id").write_csv("plain.csv")
    shown = [
        run("train", name, "--epochs", 1, "--out", name[0]) for name in ("log.csv", "plain.csv")
    ]
    assert ["smooth-auc" in each.out + each.err for each in shown] == [True, False]
