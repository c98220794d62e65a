"""Several outcomes in one model, from the log to the server and the export."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, funnel, prepared, shop
from servers import serving
from sklearn.metrics import roc_auc_score

import reclick
from reclick import InputError
from reclick.api.scoring import score_labelled
from reclick.model.order import Order

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

LOG, LATER = funnel(9000).head(6000), funnel(9000).tail(3000)
NAMES = ["click", "buy", "spend"]
QUICK = {"label": "click,buy,spend", "epochs": 1, "schedule": "direct", "batch_size": 100}


@pytest.fixture(scope="module")
def joint():
    return reclick.train(LOG, **QUICK)


def scores_of(model, rows):
    return pl.concat(model.predict_blocks(rows))


def labels_of(log, name, settings):
    ready = prepared(log, {"split.valid": 0, "split.test": 0} | settings)
    outcome = next(each for each in ready.pipeline.schema.outcomes if each.name == name)
    return ready.whole.outcome(outcome)


def test_each_outcome_has_its_loss_its_parent_and_its_metrics(joint):
    found = [(o.name, o.loss, o.after) for o in joint._state.pipeline.schema.outcomes]
    assert found == [("click", "bce", None), ("buy", "bce", "click"), ("spend", "ziln", "click")]
    metrics, scores = joint.evaluate(LATER), scores_of(joint, LATER)
    assert scores.columns == ["score", "score_click", "score_buy", "score_spend"]
    assert scores["score"].equals(scores["score_click"])
    for name in ("click", "buy"):
        expected = roc_auc_score(LATER[name], scores[f"score_{name}"])
        assert metrics["outcomes"][name]["auc"] == pytest.approx(expected, abs=1e-6)
        assert expected > 0.65
    for name in NAMES:
        assert scores[f"score_{name}"].mean() == pytest.approx(LATER[name].mean(), rel=0.4)
    assert metrics["auc"] == metrics["outcomes"]["click"]["auc"]


def test_no_outcome_is_a_feature_of_another(joint):
    flipped = LATER.with_columns(pl.col("click", "buy") ^ 1, spend=pl.col("spend") + 9)
    assert scores_of(joint, flipped).equals(scores_of(joint, LATER.drop(NAMES)))


def test_what_follows_a_click_is_never_likelier_than_the_click(joint):
    samples = score_labelled(joint._predictor, LATER, None, None).samples
    raw = joint._predictor.raw_outcome_scores(samples)
    assert (raw[:, 1] <= raw[:, 0]).all()


def test_rare_purchases_gain_from_the_clicks_before_them():
    rows = funnel(30_000, buy_rate=0.03)
    past, later = rows.head(10_000).drop("spend"), rows.tail(20_000)
    options = {"epochs": 2, "schedule": "meda", "batch_size": 100}
    both = reclick.train(past, label="click,buy", **options).predict(later, outcome="buy")
    alone = reclick.train(past.drop("click"), label="buy", **options).predict(later)
    assert roc_auc_score(later["buy"], both) > roc_auc_score(later["buy"], alone) + 0.03


def test_a_missing_label_is_masked_and_not_taken_for_0():
    is_lost = pl.int_range(pl.len()) % 3 > 0
    gaps = LOG.with_columns(like=pl.when(~is_lost).then((pl.col("item") % 2 == 0).cast(int)))
    model = reclick.train(gaps.drop("buy", "spend"), **QUICK | {"label": "click,like"})
    assert model.predict(LATER, outcome="like").mean() == pytest.approx(0.5, abs=0.08)
    assert model.evaluate(gaps)["outcomes"]["like"]["rows"] == 2000


def test_labels_too_young_to_have_arrived_are_masked():
    found = labels_of(LOG, "buy", {"label": "click,buy", "outcomes.delay.buy": "10h"})
    assert np.isnan(found).tolist() == [False] * 5400 + [True] * 600


def test_kinds_of_event_can_be_the_outcomes():
    events = shop()
    bought = labels_of(events, "buy", {"label": "cart,buy"})
    assert np.nansum(bought) == (events["event_type"] == "buy").sum()
    model = reclick.train(events, label="cart,buy", epochs=1, **FEW_STEPS)
    lists = model.recommend([1, 2], k=3, order_by="buy")
    assert len(lists) == 6


@pytest.mark.parametrize(
    "options",
    [
        {"model": "mmoe"},
        {"model": "din", "schedule": "meda", "epochs": 2},
        {"model": "deepfm", "schedule": "meda-incremental", "banks": 2, "epochs": None},
        {"loss": "smooth-auc", "settings": {"loss.bce_mix": 0.5, "history.lag": "1d"}},
        {"schedule": "auto", "epochs": 4, "ensemble": 2},
    ],
)
def test_any_network_and_schedule_learns_them_and_is_saved_and_updated(options, tmp_path):
    model = reclick.train(LOG, **QUICK | options)
    assert model.evaluate(LATER)["outcomes"]["buy"]["auc"] > 0.6
    model.save(tmp_path)
    loaded = reclick.load(tmp_path)
    assert scores_of(loaded, LATER).equals(scores_of(model, LATER))
    loaded.update(LATER)
    assert list(loaded.periods[-1]["metrics"]["outcomes"]) == NAMES
    for name in NAMES:
        assert (loaded.predict(LOG, outcome=name) != model.predict(LOG, outcome=name)).any()


def test_rank_recommend_and_the_server_order_by_a_formula(joint, tmp_path):
    context, items = {"user": 3, "time": int(LATER["time"][0])}, list(range(40))
    each = scores_of(joint, pl.DataFrame({"item": items}).with_columns(**context))
    wanted = (each["score_click"] + 5 * each["score_buy"] * each["score_spend"] ** 0.5).to_numpy()
    best, order = np.argsort(-wanted)[:5].tolist(), "click + 5*buy*spend^0.5"
    ranked = joint.rank(context, items, k=5, order_by=order)
    assert ranked["item"].to_list() == best
    assert ranked["score_buy"].to_list() == pytest.approx(each["score_buy"][best], abs=1e-5)
    lists = joint.recommend([3], k=5, time=context["time"], items=items, order_by=order)
    assert lists["score"].to_list() == pytest.approx(wanted[best], abs=1e-4)
    joint.save(tmp_path)
    with serving(tmp_path) as client:
        body = {"context": context, "candidates": items, "k": 5, "order_by": order}
        assert [each["item"] for each in client.post("/rank", json=body).json()["items"]] == best
        reply = client.post("/predict", json={"rows": [context | {"item": 0}]}).json()
        assert reply["outcomes"]["spend"] == pytest.approx([each["score_spend"][0]], rel=1e-4)
        refused = client.post("/rank", json=body | {"order_by": "likes"})
        assert (refused.status_code, refused.json()["field"]) == (422, "order_by")


def test_an_export_has_every_outcome(joint, tmp_path):
    reclick.export(joint, tmp_path)
    for name in NAMES:
        found = reclick.load_export(tmp_path).predict(LATER, outcome=name)
        assert found == pytest.approx(joint.predict(LATER, outcome=name), rel=1e-3, abs=1e-5)


def test_the_command_line_shows_and_writes_each(run):
    LOG.write_csv("log.csv")
    shown = run("train", "log.csv", "--label", "click,buy", "--epochs", 1, "--out", "model")
    assert "buy never comes without click" in " ".join(shown.err.split() + shown.out.split())
    assert run("predict", "model", "log.csv").out.startswith("score,score_click,score_buy\n")
    assert run("report", "model", "--out", "report.html").status == 0
    assert ">buy<" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "click,byu"}, "no column 'byu'.*'buy'"),
        ({"label": "click,click"}, "each one once"),
        ({"label": "click", "outcomes.weight.buy": 2}, "no outcome.*Name several"),
        ({"outcomes.after.click": "buy", "outcomes.after.buy": "click"}, "circle"),
        ({"outcomes.loss.click": "mse"}, "--loss"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        reclick.train(LOG.head(500), epochs=1, settings={"label": "click,buy"} | settings)


@pytest.mark.parametrize(
    ("text", "value"),
    [("b", 0.25), ("a - 2*b", 0), ("a*b^0.5 + 1e-1*a b", None), ("-a*a + b", 0), ("3", None)],
)
def test_formulas(text, value):
    if value is None:
        with pytest.raises(InputError, match="nothing to order by"):
            Order.parse(text, ["a", "b"])
    else:
        assert Order.parse(text, ["a", "b"])(np.array([[0.5, 0.25]])) == pytest.approx([value])
