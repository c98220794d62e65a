"""Rows that count k clicks in n impressions."""

import numpy as np
import polars as pl
import pytest
from logs import NO_SPLIT, prepared

import reclick
from reclick import InputError
from reclick.data import TEST, TRAIN, Query
from reclick.data.signals.log import SignalLog


@pytest.fixture(scope="module")
def counts():
    random = np.random.default_rng(0)
    user, item, shown = (random.integers(most, size=3000) for most in (80, 20, 30))
    rows = {"user": user, "item": item, "time": 1_700_000_000 + 300 * np.arange(3000)}
    return pl.DataFrame(rows | {"clicks": random.binomial(shown, 0.01 + item / 100), "imps": shown})


@pytest.fixture(scope="module")
def model(counts):
    return reclick.train(counts.head(2400), epochs=3, batch_size=64)


def expanded(counts):
    rows = counts.filter(pl.col("imps") > 0).with_columns(at=pl.int_ranges("imps")).explode("at")
    return rows.with_columns(clicks=(pl.col("at") < pl.col("clicks")).cast(int)).drop("at", "imps")


def test_the_click_rate_is_that_of_the_impressions(counts):
    found = reclick.inspect(counts, settings=NO_SPLIT)
    part = found["parts"]["train"]
    assert (part["rows"], part["positives"]) == (counts["imps"].sum(), counts["clicks"].sum())
    assert f"without an impression are left out: {(counts['imps'] == 0).sum()}" in found["notes"][1]
    assert len(prepared(counts).whole) <= 2 * counts.height


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
def test_metrics_are_those_of_the_expanded_rows(model, counts):
    later = counts.tail(600)
    ours, theirs = (model.evaluate(rows, events=later) for rows in (later, expanded(later)))
    for name in ("rows", "auc", "gauc", "logloss", "mrr", "hit@10", "ndcg@10", "precision@10"):
        assert ours[name] == pytest.approx(theirs[name], abs=1e-5)
    truth = model.evaluate(later, events=later, against="item")["against"]["auc"]
    assert ours["auc"] > truth - 0.03
    rate = later["clicks"].sum() / later["imps"].sum()
    assert np.average(model.predict(later), weights=later["imps"]) == pytest.approx(rate, rel=0.25)


def test_signals_count_impressions(counts):
    ready, whole = (
        prepared(counts, NO_SPLIT),
        prepared(expanded(counts), NO_SPLIT | {"label": "clicks"}),
    )
    ours, theirs = (each.pipeline.features["signals"] for each in (ready, whole))
    assert ours.plan.hit_rate == pytest.approx(theirs.plan.hit_rate)
    query, places = Query(ready.rows[TRAIN]), np.arange(len(ready.rows[TRAIN]))
    theirs = type(ours)(ours.plan, SignalLog.of(theirs.log.base, False, ours.log.moments))
    sums = [each.reader(ready.pipeline, query).sums(places, places) for each in (ours, theirs)]
    np.testing.assert_allclose(sums[0].counts, sums[1].counts, rtol=1e-4, atol=1e-6)


def test_a_request_may_bring_counts(model, counts, tmp_path):
    model.save(tmp_path)
    events = counts.tail(5).with_columns(user=1)
    ranked = reclick.load(tmp_path).rank({"user": 1}, list(range(20)), k=None, events=events)
    rows = ranked.select("item", user=1)
    np.testing.assert_allclose(ranked["score"], model.predict(rows, events=events), atol=1e-6)
    assert np.abs(ranked["score"] - model.predict(rows)).max() > 1e-4


def test_a_random_split_keeps_a_row_whole(counts):
    rows = prepared(counts.drop("time")).rows
    pairs = [set(rows[part].frame.select("user", "item").rows()) for part in (TRAIN, TEST)]
    assert pairs[0].isdisjoint(pairs[1])


def test_any_two_columns_can_be_named(counts):
    log = counts.rename({"clicks": "sold", "imps": "offered"})
    ready = prepared(log, {"label": "sold", "columns.impressions": "offered"})
    assert ready.whole.impressions.sum() == counts["imps"].sum()
    assert prepared(counts, {"label": "clicks", "columns.threshold": 1}).whole.impressions is None


def test_grouped_digits_are_whole_numbers(counts, tmp_path):
    log = counts.head(60).with_columns(imps=pl.Series(["1,200", "1.200", "1200.0"] * 20))
    log.write_csv(tmp_path / "log.csv")
    assert (
        prepared(tmp_path / "log.csv", {"columns.impressions": "imps"}).whole.impressions.sum()
        == 72_000
    )


def test_more_clicks_than_impressions_are_a_broken_row(counts):
    log = counts.with_columns(counts["clicks"].scatter(4, 99))
    with pytest.raises(InputError, match="row 5: column 'clicks' holds '99', which is more than"):
        prepared(log)
    assert "1 broken row" in prepared(log, {"read.skip_broken": True}).notices.warnings[0]


def test_totals_of_an_item_or_beside_a_rating_are_features(counts):
    totals = counts.with_columns(pl.col("clicks", "imps").sum().over("item"))
    assert prepared(totals).pipeline.schema.events
    rated = counts.with_columns(rating=pl.int_range(pl.len()) % 5 + 1)
    assert prepared(rated).pipeline.schema.labels == ("rating",)


def test_rare_clicks_are_counts_too_or_get_advice(counts):
    rare = counts.with_columns(pl.col("clicks").clip(0, 1))
    assert prepared(rare).whole.count() == counts["imps"].sum()
    (warning,) = prepared(rare.rename({"clicks": "click"})).notices.warnings
    assert "--set columns.impressions=imps" in warning


def test_what_results_from_the_clicks_is_left_out(counts):
    log = counts.with_columns(
        ctr=pl.col("clicks") / pl.col("imps"), paid=pl.col("clicks") * 0.37, bid=pl.col("user") / 7
    )
    schema = prepared(log).pipeline.schema
    assert [schema[name].role for name in ("ctr", "paid", "bid")] == ["ignored"] * 2 + ["number"]


def test_the_halves_of_a_row_have_one_place_in_a_stated_order(counts):
    rows = prepared(counts.drop("time"), {"history.ordered": True, "read.chunk_rows": 7}).whole
    assert len(np.unique(rows.times)) == (counts["imps"] > 0).sum()


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
def test_another_system_scores_each_row_of_counts_once(model, counts):
    found = model.evaluate(counts, against=model.predict(counts))
    assert found["against"]["auc"] == pytest.approx(found["auc"])
