"""The whole catalogue in the next period, and the simple rules, against plain counting."""

import contextlib
from datetime import datetime, timedelta
from math import log2

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, events_with_taste, random_events

import reclick
from reclick.errors import InputError, ReclickWarning
from reclick.metrics import auc
from reclick.recommendation import next_period

NDCG, RECALL = "catalogue_ndcg", "catalogue_recall"
LOG = events_with_taste(1500, users=60)
NEWCOMERS = pl.DataFrame({"user": [900, 1], "item": [1, 900], "time": [1300, 1301]})
PAST, FUTURE = LOG[:1200], pl.concat([LOG[1200:], NEWCOMERS])

pytestmark = pytest.mark.filterwarnings("ignore:.*(Histories and signals end|without a time)")


@pytest.fixture(scope="module")
def trained():
    return reclick.train(PAST, valid=FUTURE, epochs=1, **FEW_STEPS)


def counted(lists, past=PAST, future=FUTURE):
    """`lists` has each user's items, best first."""
    chosen, users, items = {}, set(past["user"]), set(past["item"])
    for user, item in future.select("user", "item").rows():
        if user in users and item in items:
            chosen.setdefault(user, set()).add(item)
    ndcg, recall = [], []
    for user, wanted in chosen.items():
        places = [at for at, item in enumerate(lists.get(user, [])[:20]) if item in wanted]
        ideal = sum(1 / log2(at + 2) for at in range(min(len(wanted), 20)))
        ndcg.append(sum(1 / log2(at + 2) for at in places) / ideal)
        recall.append(len(places) / len(wanted))
    return pytest.approx({NDCG: np.mean(ndcg), RECALL: np.mean(recall)})


def headline(metrics):
    return {name: metrics[name] for name in (NDCG, RECALL)}


def by_user(frame):
    return dict(frame.group_by("user", maintain_order=True).agg("item").rows())


def predicted_lists(model, time, past=PAST):
    pairs = past.select("user").unique().join(past.select("item").unique(), how="cross")
    pairs = pairs.with_columns(time=time)
    scored = pairs.with_columns(score=model.predict(pairs))
    return scored.sort("score", "item", descending=[True, False])


def test_validation_ranks_every_item_as_of_the_start_of_the_period(trained):
    valid = trained.summary["valid"]
    assert headline(valid) == counted(by_user(predicted_lists(trained, 1200)))
    assert (valid["catalogue_items"], trained.summary["settings"]["metric"]) == (200, NDCG)
    assert valid["catalogue_users"] == LOG[1200:]["user"].n_unique()
    low, high = trained.summary["evidence"]["valid"]["intervals"][NDCG]
    assert low < valid[NDCG] < high
    assert headline(trained.evaluate(FUTURE)) == pytest.approx(headline(valid))


def test_a_search_for_an_ensemble_validates_on_the_first_passs_best_candidates(monkeypatch):
    def searched(finalists):
        monkeypatch.setattr(next_period, "_FINALISTS", finalists * LOG[1200:]["user"].n_unique())
        model = reclick.train(PAST, valid=FUTURE, epochs=4, ensemble=2, **FEW_STEPS)
        return model, [each["valid"] for each in model.summary["passes"]]

    (model, whole), (_, narrowed) = searched(200), searched(5)
    assert headline(model.summary["valid"]) == counted(by_user(predicted_lists(model, 1200)))
    first = reclick.train(PAST, valid=FUTURE, epochs=1, **FEW_STEPS)
    lists = {user: items[:5] for user, items in by_user(predicted_lists(first, 1200)).items()}
    assert headline(narrowed[0]) == counted(lists)
    # With so few left, later passes can only reorder them.
    assert {each[RECALL] for each in narrowed} == {narrowed[0][RECALL]}
    assert narrowed[0][RECALL] < whole[0][RECALL]
    assert len({each[NDCG] for each in narrowed}) > 1


def test_nothing_of_the_period_enters_its_lists(trained):
    other = FUTURE.with_columns(pl.col("item").shuffle(0))
    twin = reclick.train(PAST, valid=other, epochs=1, **FEW_STEPS)
    lists = by_user(predicted_lists(trained, 1200))
    assert headline(twin.summary["valid"]) == counted(lists, future=other)


def test_events_without_times_follow_the_end_of_the_log():
    model = reclick.train(PAST, epochs=1, **FEW_STEPS)
    found = model.evaluate(FUTURE.drop("time"))
    assert headline(found) == counted(by_user(model.recommend()))
    with pytest.warns(ReclickWarning, match="trained on events from after the first of these"):
        model.evaluate(PAST[900:])


def test_past_items_are_left_out_where_nobody_repeats():
    log = random_events(1500, 60, 150).unique(["user", "item"], keep="first").sort("time")
    past, future = log[:1000], log[1000:]
    model = reclick.train(past, valid=future, epochs=1, **FEW_STEPS)
    lists = predicted_lists(model, future["time"][0], past)
    new = lists.join(past, on=["user", "item"], how="anti", maintain_order="left")
    assert headline(model.summary["valid"]) == counted(by_user(new), past, future)
    assert list(model.summary["baselines"]) == ["recently popular", "item neighbours"]
    stored = model.evaluate(past.drop("time"))
    assert stored[NDCG] is None
    assert "holds these events already" in stored["undefined"][NDCG]


def test_an_ensemble_is_measured_by_its_members_mean_score():
    model = reclick.train(PAST, valid=FUTURE, epochs=3, ensemble=2, **FEW_STEPS)
    assert headline(model.summary["valid"]) == counted(by_user(predicted_lists(model, 1200)))


def test_a_resumed_run_chooses_and_measures_alike(tmp_path):
    def stop(result):
        if result["number"] == 2:
            raise KeyboardInterrupt

    def train(**options):
        return reclick.train(LOG, epochs=3, ensemble=2, **FEW_STEPS, **options).summary

    with contextlib.suppress(KeyboardInterrupt):
        train(checkpoints=tmp_path, callback=stop)
    resumed, whole = train(checkpoints=tmp_path, resume=True), train()
    for key in ("members", "valid", "test", "baselines"):
        assert resumed[key] == whole[key]


def test_many_users_are_sampled_whatever_the_training_seed(monkeypatch):
    monkeypatch.setattr(next_period, "MOST_USERS", 25)
    one, other = (reclick.train(LOG, epochs=1, seed=s, **FEW_STEPS).summary for s in (0, 1))
    assert one["test"]["catalogue_users"] == 25
    assert headline(one["baselines"]["recently popular"]) == headline(
        other["baselines"]["recently popular"]
    )


def test_without_signals_it_is_measured_but_auc_chooses():
    summary = reclick.train(LOG, epochs=1, settings={"signals": False}, **FEW_STEPS).summary
    assert (summary["settings"]["metric"], summary["valid"][NDCG] > 0) == ("auc", True)


@pytest.mark.parametrize(
    ("log", "settings", "reason"),
    [
        (LOG.drop("time"), {}, "no time column"),
        (LOG, {"split.method": "last"}, "not all later"),
        (LOG.with_columns(label=pl.col("time") % 2), {}, "labelled"),
        (LOG.with_columns(user=pl.col("time")), {}, "no user with an earlier event"),
    ],
)
def test_choosing_by_it_where_it_cannot_be_had_is_an_error(log, settings, reason):
    with pytest.raises(InputError, match=f"{reason}.*Choose another --metric"):
        reclick.train(log, metric=NDCG, settings=settings)


def test_an_update_measures_the_new_period_before_it_trains_on_it():
    model = reclick.train(PAST, epochs=1, **FEW_STEPS)
    before = model.evaluate(FUTURE)
    summary = model.update(FUTURE)
    assert headline(summary["valid"]) == pytest.approx(headline(before))
    assert summary["baselines"] == before["baselines"]


def test_the_popular_and_own_items_rules_are_decayed_counts(trained):
    # The newest tenth of the past took 119 time units, and a user's own items fade 4 times slower.
    def ordered(rows, half_life):
        weight = (2 ** (pl.col("time") / half_life)).sum().alias("weight")
        return rows.group_by("item").agg(weight).sort("weight", descending=True)["item"].to_list()

    popular, rules = ordered(PAST, 119), trained.summary["baselines"]
    own = {user: ordered(rows, 4 * 119) for (user,), rows in PAST.group_by("user")}
    assert headline(rules["recently popular"]) == counted(dict.fromkeys(own, popular))
    lists = {user: list(dict.fromkeys(items + popular)) for user, items in own.items()}
    assert headline(rules["own items, then popular"]) == counted(lists)
    # Users of one taste share their items, and no others.
    assert rules["item neighbours"][RECALL] > 0.8 > 0.3 > rules["recently popular"][RECALL]
    for rule in rules.values():
        lead = rule["difference"][NDCG]["value"]
        assert lead == pytest.approx(trained.summary["valid"][NDCG] - rule[NDCG])


def test_the_click_rate_counts_the_rows_before_each_one():
    random = np.random.default_rng(0)
    log = random_events(800, 30, 12)
    log = log.with_columns(label=(random.random(800) < log["item"].to_numpy() / 12).astype(int))
    model = reclick.train(log, epochs=1, **FEW_STEPS)
    half_life = model.summary["data"]["signals"]["half_lives"][-1]
    items, labels = log["item"].to_numpy(), log["label"].to_numpy()
    usual, rates = (labels[:640].sum() + 1) / 641, []
    for row in range(720, 800):
        now = max(np.flatnonzero(log["user"][:row] != log["user"][row]))
        weights = (items[: now + 1] == items[row]) * 0.5 ** ((now - np.arange(now + 1)) / half_life)
        rates.append((weights @ labels[: now + 1] + 1) / (weights.sum() + 1 / usual))
    rule = model.summary["baselines"]["the item's click rate"]
    assert rule["auc"] == pytest.approx(auc(labels[720:], np.array(rates)))
    losses = -np.log(np.where(labels[720:], rates, 1 - np.array(rates)))
    assert rule["logloss"] == pytest.approx(losses.mean(), rel=1e-4)


def test_against_takes_the_lists_of_another_system(trained, tmp_path):
    # An item that the catalogue lacks takes up a place, and a repeated one counts once.
    lists = {user: [777, *range(user % 10, 200, 10)] for user in range(1, 60)}
    rows = [(user, item, at) for user, own in lists.items() for at, item in enumerate(own, 1)]
    frame = pl.DataFrame([*rows, (1, 1, 1.5)], ["user", "item", "rank"], orient="row", strict=False)
    frame.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "lists.csv")
    for given in (tmp_path / "lists.csv", frame.select("user", "item", score=-pl.col("rank"))):
        with pytest.warns(ReclickWarning, match="1 of the 60 users who are measured have no list"):
            found = trained.evaluate(FUTURE, against=given)
        assert headline(found["against"]) == counted(lists)
        assert found["difference"][NDCG]["value"] == found[NDCG] - found["against"][NDCG]


def test_against_another_model_compares_their_lists(trained):
    other = reclick.train(PAST, epochs=1, settings={"signals": False}, **FEW_STEPS)
    found = trained.evaluate(FUTURE, against=other)
    assert headline(found["against"]) == headline(other.evaluate(FUTURE))
    assert found["difference"].keys() >= {NDCG, "auc"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros(len(FUTURE)), "Give the other system's lists"),
        (pl.DataFrame({"user": [1], "item": [1]}), "no column 'score'"),
        (pl.DataFrame({"user": ["u1"], "item": [1], "rank": [1]}), "Write them alike"),
    ],
)
def test_lists_that_cannot_be_measured_are_refused(trained, given, message):
    with pytest.raises(InputError, match=message):
        trained.evaluate(FUTURE, against=given)


def test_the_terminal_and_the_report_lead_with_the_catalogue_and_warn_of_a_rule(run, tmp_path):
    # Each user keeps to one item, and a model that takes no real step cannot know that.
    log = random_events(1000, 80).with_columns(item=pl.col("user") + 100)
    log[:900].write_csv("log.csv")
    log[900:].write_csv("next.csv")
    still = ("--epochs", 1, "--set", "learning_rate=1e-9", "--set", "signals=false")
    trained = run("train", "log.csv", "--out", "m", "--batch-size", 400, *still).out
    evaluated = run("evaluate", "m", "next.csv").out
    run("report", "m")
    page = (tmp_path / "m" / "report.html").read_text()
    for text in (trained, evaluated, page):
        assert "A simple rule beats this model: “own items, then popular” has" in text
        assert text.index("recently popular") < text.rindex("against sampled negatives")
    for text in (trained, page):
        assert "caught up on the 180 held-out rows. All valid and test figures come from" in text
        assert "It was chosen by auc against sampled negatives." in text
    assert "catalogue_ndcg  catalogue_recall  sampled auc" in trained
    assert "<h1>Over the whole catalogue" in page
    assert "A simple rule beats" in run("evaluate", "m", "next.csv", "--json").err


def test_inspect_lists_the_signals(run):
    start = datetime(2024, 1, 1)
    LOG.with_columns(time=start + pl.col("time") * timedelta(hours=1)).write_parquet("log.parquet")
    signals = run("inspect", "log.parquet", "--json").json["signals"]
    assert (signals["keys"], signals["unit"]) == (["item", "user", "user x item"], "seconds")
    # The longest is four times the span from the median to the 99.5th percentile of 1,200 hours.
    assert signals["half_lives"][-1] == pytest.approx(4 * 0.495 * 1199 * 3600)
    shown = run("inspect", "log.parquet").out
    assert "9.3 hours, 37 hours, 6.2 days, 25 days, 99 days" in shown
    off = run("inspect", "log.parquet", "--set", "carry=false").out
    assert "Signals are off" in off
    assert "half-lives" not in off


def test_a_comparison_ranks_by_it_with_paired_intervals(tmp_path):
    grid = {"learning_rate": [1e-9, 0.01]}
    study = reclick.compare(LOG, grid=grid, epochs=1, out=tmp_path, settings=FEW_STEPS)
    best, worst = study["ranking"]
    assert (study["metric"], best["varied"]) == (NDCG, {"learning_rate": 0.01})
    gap = worst["difference"]["test"]
    assert gap["value"] == worst["test"][NDCG] - best["test"][NDCG]
    assert gap["interval"][0] < gap["value"] < gap["interval"][1]
    assert NDCG in (tmp_path / "report.html").read_text()


def test_an_open_search_averages_three_passes_and_a_budget_keeps_one(trained):
    searched = reclick.train(PAST, valid=FUTURE, batch_size=4096, settings={"network.hidden": [8]})
    assert [len(each.summary["members"]) for each in (searched, trained)] == [3, 1]
    lists = by_user(searched.recommend(FUTURE["user"].unique(), time=1200))
    assert headline(searched.evaluate(FUTURE)) == counted(lists)


def test_a_diagnosis_refuses_it():
    with pytest.raises(InputError, match="cannot go by catalogue_ndcg"):
        reclick.diagnose(LOG, metric=NDCG)
