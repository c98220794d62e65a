from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import funnel, in_history, item_table, requests, shop
from servers import serving

import reclick
from reclick.data import Records, Spelled, parts_of
from reclick.networks import NETWORKS

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

DAY, START = 86_400, 1_700_000_000


def planted(rows, seed):
    random = np.random.default_rng(seed)
    strong, middling, weak, noise = random.normal(size=(4, rows))
    colour, shape = random.integers(4, size=(2, rows))
    logit = 1.5 * strong + 0.8 * middling + 0.4 * weak + 2.2 * (colour == 0) - 1
    return pl.DataFrame(
        {
            "strong": strong,
            "middling": middling,
            "weak": weak,
            "noise": noise,
            "colour": np.array(["red", "green", "blue", "grey"])[colour],
            "shape": np.array(["round", "flat", "long", "bent"])[shape],
            "click": (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int),
        }
    )


@pytest.fixture(scope="module")
def causal():
    return reclick.train(planted(30_000, 0), schedule="meda", epochs=2)


def assert_adds_up(model, rows, chosen, outcome=None, **given):
    found = model.explain(rows, rows=chosen, outcome=outcome, **given)
    scores = model.predict(rows, outcome=outcome, **given)[chosen]
    totals = scores if found["scale"] == "value" else np.log(scores / (1 - scores))
    assert [row["row"] for row in found["rows"]] == chosen
    for row, score, total in zip(found["rows"], scores, totals, strict=True):
        added = sum(each["contribution"] for each in row["contributions"])
        assert added == pytest.approx(total - row["baseline"], abs=1e-4)
        assert row["score"] == pytest.approx(score, abs=1e-4)
        assert abs(added) > 1e-6
    assert np.ptp([row["baseline"] for row in found["rows"]]) < 1e-4
    return found["rows"]


def labels_of(row):
    return {each["input"]: each["label"] for each in row["contributions"]}


def test_true_causes_come_in_their_order_and_noise_is_worth_nothing(causal):
    found = causal.explain(planted(10_000, 1))
    assert list(found["importance"])[:4] == ["strong", "colour", "middling", "weak"]
    assert (found["metric"], found["rows"]) == ("auc", 10_000)
    for name, (low, high) in found["intervals"].items():
        assert low < 0 < high if name in ("noise", "shape") else low > 0


def test_a_loss_is_worth_what_it_gains(causal):
    found = causal.explain(planted(3000, 1), metric="logloss")
    assert found["importance"]["strong"] > found["importance"]["weak"] > 0


def test_contributions_are_the_planted_effects(causal):
    rows = planted(300, 2).drop("click")
    found = assert_adds_up(causal, rows, list(range(300)))
    of = pl.DataFrame([{e["input"]: e["contribution"] for e in r["contributions"]} for r in found])
    assert np.polyfit(rows["strong"], of["strong"], 1) == pytest.approx([1.5, 0], abs=0.25)
    assert np.polyfit(rows["colour"] == "red", of["colour"], 1)[0] == pytest.approx(2.2, abs=0.3)
    assert of["shape"].abs().mean() < 0.1
    assert labels_of(found[0])["colour"] == f"colour is {rows['colour'][0]}"
    alone = causal.explain(rows[7:8], rows=0)["rows"][0]["contributions"]
    assert {e["input"]: e["contribution"] for e in alone} == pytest.approx(
        of.row(7, named=True), abs=1e-5
    )


@pytest.mark.parametrize("network", [n for n in NETWORKS if "reclick" in NETWORKS[n].__module__])
def test_every_network_is_explained(network, clicks):
    options = {"schedule": "direct", "epochs": 1, "history": 5, "batch_size": 256}
    model = reclick.train(clicks[:1200], model=network, **options)
    assert_adds_up(model, clicks[1200:1300], [99, 0])
    assert max(model.explain(clicks[1200:1500])["importance"].values()) > 0


def test_every_outcome_of_an_ensemble_is_explained():
    log = funnel(3000)
    model = reclick.train(log[:2500], label="click,buy,spend", epochs=2, ensemble=2, keep="last")
    for outcome in model.outcomes:
        first, _ = assert_adds_up(model, log[2500:], [3, 4], outcome)
        assert model.explain(log[2500:], outcome=outcome)["value"] == pytest.approx(
            model.evaluate(log[2500:])["outcomes"][outcome]["gini" if outcome == "spend" else "auc"]
        )
    assert "% with buy" in labels_of(first)["signals of buy: user"]
    context = {"user": 3}
    for order, logit in (("buy", lambda p: np.log(p / (1 - p))), ("click + 2*buy", lambda p: p)):
        best = model.rank(context, [1, 2], order_by=order, reasons=99)
        sums = [sum(each["contribution"] for each in own) for own in best["reasons"]]
        assert np.diff(sums) == pytest.approx(np.diff(logit(best["score"].to_numpy())), abs=1e-4)


def test_a_label_counts_what_the_log_has():
    random = np.random.default_rng(0)
    others = pl.DataFrame(
        {
            "user": random.integers(1, 40, size=2000),
            "item": random.integers(1, 50, size=2000),
            "time": START + random.integers(60 * DAY, size=2000),
        }
    )
    habit = pl.DataFrame({"user": 0, "item": 7, "time": START + 10 * DAY * np.arange(6)})
    model = reclick.train(pl.concat([others, habit], how="vertical_relaxed"), epochs=1)
    rows = pl.DataFrame({"user": 0, "item": [7, 8], "time": START + 54 * DAY})
    bought, never = map(labels_of, assert_adds_up(model, rows, [0, 1]))
    assert bought["signals: user x item"] == "this user chose this item 6 times, last 4 days ago"
    assert never["signals: user x item"] == "this user never chose this item in the log"
    assert (bought["item"], bought["item_history"]) == ("item is 7", "item_history holds 6 events")
    newer = pl.DataFrame({"user": [0], "item": 7, "time": START + 54 * DAY - 7200})
    (fresh,) = map(labels_of, assert_adds_up(model, rows, [0], events=newer))
    assert fresh["signals: user x item"].endswith("7 times, last 2 hours ago")


def titled():
    words = np.random.default_rng(0).choice([f"word{n}" for n in range(80)], (300, 6))
    vectors = np.random.default_rng(0).normal(size=(300, 5)).tolist()
    return pl.DataFrame({"item": range(300), "title": map(" ".join, words), "vector": vectors})


@pytest.mark.parametrize(
    ("log", "options", "family"),
    [
        (lambda: shop(300), {"label": "buy"}, "signals of cart: user x item"),
        (lambda: in_history(1500), {}, "item in item_history"),
        (lambda: requests(300), {"join": titled()}, "title with item_history by words"),
        (lambda: requests(300).drop("time"), {"join": item_table(300)}, "signals: item"),
    ],
)
def test_each_number_is_in_one_family_and_each_family_has_words(log, options, family):
    rows = log()
    model = reclick.train(rows, epochs=1, **options)
    pipeline = model._predictor.pipeline
    parts = parts_of(pipeline).values()
    for name, width in pipeline.own_widths.items():
        assert sorted(np.concatenate([p[name] for p in parts if name in p])) == list(range(width))
    (row,) = assert_adds_up(model, rows, [len(rows) - 1])
    assert labels_of(row)[family] != family
    assert family in model.explain(rows)["importance"]


def test_a_family_holds_the_numbers_of_its_key(model, clicks):
    """Two rows that differ only in their device differ only in the families that read it."""
    pipeline, row = model._predictor.pipeline, clicks.drop("timestamp").row(-1, named=True)
    rows = [row | {"device": device} for device in clicks["device"].unique().sort()[:2]]
    samples = model._scorer.predict(Records.of("rows", rows)).samples
    (name,) = pipeline.own_widths
    first, second = Spelled.of(samples, np.arange(2)).inputs[name]
    parts = parts_of(pipeline).items()
    moved = {family for family, p in parts if name in p and (first != second)[p[name]].any()}
    assert moved == {"signals: item x device", "signals: user x device"}


def test_what_a_request_shares_is_worth_nothing_within_it():
    log = requests(1200).with_columns(page=pl.format("p{}", pl.col("request_id") % 3))
    model = reclick.train(log[:4000], schedule="direct", epochs=1, settings={"signals": False})
    worth = model.explain(log[4000:], metric="request_auc")["importance"]
    assert worth["quality"] > 0.2 > 0.02 > abs(worth["page"]) + abs(worth["user"])


def test_rows_that_were_trained_on_get_a_warning(model, clicks):
    with pytest.warns(reclick.ReclickWarning, match="memorised"):
        model.explain(clicks)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows", "50"], "There is no row 50. The data has 50 rows, counted from 0."),
        (["--rows", "first"], "Give numbers from 0"),
        (["--rows", "1", "--metric", "auc"], "Drop --metric or --rows"),
        (["--metric", "acu"], "Did you mean 'auc'?"),
        (["--metric", "user_auc"], "there is no user or group column. Choose one of auc, logloss"),
        (["--outcome", "like"], "It has one label"),
    ],
)
def test_a_mistake_gets_its_fix(run, causal, flags, message):
    causal.save("model")
    planted(50, 3).write_csv("rows.csv")
    result = run("explain", "model", "rows.csv", *flags)
    assert (result.status, message in result.err) == (2, True)


def test_the_command_and_the_report_show_it(run, causal):
    causal.save("model")
    planted(2000, 3).write_csv("rows.csv")
    assert run("explain", "model", "rows.csv", "--json").json == causal.explain("rows.csv")
    assert run("explain", "model", "rows.csv").out.splitlines()[1].startswith("strong ")
    assert "colour is " in run("explain", "model", "rows.csv", "--rows", "0,5").out
    for data in ([], ["rows.csv"]):
        assert run("report", "model", *data, "--out", "report.html").status == 0
        page = Path("report.html").read_text(encoding="utf-8")
        section = page.partition("What it relies on")[2].partition("</section>")[0]
        assert section.index(">strong<") < section.index(">weak<") < section.index(">noise<")
        assert 'class="dot"' in section


def test_requests_get_the_reasons_of_explain(model, tmp_path):
    model.save(tmp_path)
    context = {"user": 3, "device": "phone"}
    with serving(tmp_path) as client:
        for route, more in (("/rank", {"candidates": [7, 8, 9]}), ("/recommend", {})):
            body = {"context": context, "k": 2} | more
            assert "reasons" not in client.post(route, json=body).json()["items"][0]
            for item in client.post(route, json=body | {"reasons": 3}).json()["items"]:
                row = context | {"item": item["item"]}
                if route == "/recommend":
                    row["timestamp"] = (model._predictor.pipeline.latest + 1) / 1e6
                expected = model.explain([row], rows=0)["rows"][0]["contributions"][:3]
                assert item["reasons"] == [pytest.approx(each, abs=1e-3) for each in expected]
            refused = client.post(route, json=body | {"reasons": 1, "k": 101})
            assert (refused.status_code, refused.json()["field"]) == (413, "k")
        empty = {"context": context, "candidates": [], "reasons": 2}
        assert client.post("/rank", json=empty).json()["items"] == []
        body = {"context": context, "candidates": [987], "reasons": 99}
        client.post("/events", json={"events": [context | {"item": 987, "label": 1}]})
        (item,) = client.post("/rank", json=body).json()["items"]
        assert "this user saw this item 1 time, 100% positive" in [
            each["label"] for each in item["reasons"]
        ]


def test_small_values_keep_their_digits_and_have_no_click_rate(run, clicks):
    log = clicks[:1000].with_columns(label=pl.col("price") * 1e-6)
    reclick.train(log, loss="mse", epochs=1).save("model")
    log[-1:].write_csv("rows.csv")
    shown = run("explain", "model", "rows.csv", "--rows", 0).out
    assert "positive" not in shown
    assert float(shown.splitlines()[-1].split()[0]) == pytest.approx(
        reclick.load("model").predict("rows.csv")[0], rel=1e-2
    )
