"""Which rows the log of signals takes in, counts once, and keeps."""

import warnings

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, NO_SPLIT, events_with_taste, prepared, random_events

import reclick
from reclick.data.features.base import Query
from reclick.data.load.scoring_data import blocks_to_score, with_newer
from reclick.data.schema.notices import Notices
from reclick.data.signals.neighbours import PROFILE_LENGTH

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
START, DAY = 1_700_000_000, 86_400


def impressions(rows, seed=0, start=START):
    clicks = np.random.default_rng([seed, 1]).random(rows) < 0.3
    return random_events(rows, 40, 30, seed).with_columns(
        time=start + 60 * pl.col("time"), click=pl.Series(clicks.astype(int))
    )


def stored_rows(model, folder):
    model.save(folder)
    return pl.read_parquet(max(folder.rglob("signals.parquet")))


@pytest.fixture(scope="module")
def model():
    return reclick.train(impressions(2000), epochs=1, **FEW_STEPS)


def test_without_times_no_trained_row_and_no_click_is_lost(tmp_path):
    log, new = impressions(2000).drop("time"), impressions(500, 1).drop("time")
    model = reclick.train(log, epochs=1, **FEW_STEPS)
    before = stored_rows(model, tmp_path)
    model.update(new)
    after = stored_rows(model, tmp_path)
    assert after.height > before.height >= 1600
    clicked = set(pl.concat([log, new]).filter(click=1).select("user", "item").rows())
    assert set(after.filter("positive").select("key-0", "key-1").rows()) == clicked
    assert not clicked & set(model.recommend(repeats=False).select("user", "item").rows())


def test_anonymous_rows_count_once(tmp_path):
    log = impressions(2500).with_columns(user=pl.when(pl.col("user") % 3 > 0).then("user"))
    model = reclick.train(log[:2000], epochs=1, **FEW_STEPS)
    assert stored_rows(model, tmp_path).height == 2000
    model.update(log[2000:])
    assert stored_rows(model, tmp_path)["part"].to_list() == [0] * 2500
    np.testing.assert_array_equal(model.predict(log, events=log), model.predict(log))


def test_a_click_that_comes_after_its_impression_counts(model):
    log = impressions(2000)
    shown = log.filter(pl.col("click").max().over("user", "item") == 0).tail(1)

    def listed(**events):
        return model.recommend(shown["user"], k=30, repeats=False, **events)["item"]

    assert shown["item"][0] in listed(events=shown)
    assert shown["item"][0] not in listed(events=shown.with_columns(click=1))


def test_a_stray_time_far_in_the_future_fades_no_count():
    log = events_with_taste(3000).with_columns(time=START + 60 * pl.col("time"))
    stray = pl.concat([log, log[:1].with_columns(time=pl.lit(START + 30_000 * DAY, pl.Int64))])
    asked = log[:50].drop("time")
    found = [sums_of(prepared(each, NO_SPLIT).pipeline, asked).counts for each in (log, stray)]
    np.testing.assert_allclose(*found, rtol=0.05, atol=0.01)


def sums_of(pipeline, asked):
    ((rows, _),) = blocks_to_score(pipeline, asked, [], Notices())
    places = np.arange(len(rows))
    return pipeline.features["signals"].reader(pipeline, Query(rows)).sums(places, places)


def test_newer_events_push_older_ones_out_of_a_profile():
    log = random_events(1000, users=2, items=50)
    pipeline = with_newer(prepared(log[:900], NO_SPLIT).pipeline, log[900:], None, Notices())
    assert sums_of(pipeline, log[:5].drop("time")).neighbours[:, 3].tolist() == [PROFILE_LENGTH] * 5


def test_past_items_stay_left_out_when_they_are_too_old_for_signals(tmp_path):
    log = random_events(1500, 50, 100).unique(["user", "item"], keep="first", maintain_order=True)
    log = log.with_columns(time=START + 60 * pl.col("time") + 90 * DAY * (pl.col("time") >= 1000))
    old, new = (
        log.filter(pl.col("time") < START + DAY),
        log.filter(pl.col("time") > START + DAY),
    )
    model = reclick.train(old, epochs=1, **FEW_STEPS)
    model.update(new)
    assert stored_rows(model, tmp_path).height == new.height
    lists = model.recommend()
    assert lists.height == 20 * new["user"].n_unique()
    assert lists.join(log, on=["user", "item"]).is_empty()


NEXT = impressions(600, 1, START + 60 * 2000)


@pytest.mark.parametrize(
    ("events", "warning"),
    [
        (NEXT, None),
        (NEXT.filter(user=3).drop("click"), None),
        (NEXT.drop("click"), "only clicks, or no label"),
        (NEXT[::100], "has 6 newer rows, .* give every user's rows"),
        (NEXT[:0], "has no rows"),
    ],
)
def test_events_that_would_mislead_the_signals_get_a_warning(model, events, warning):
    if warning:
        with pytest.warns(reclick.ReclickWarning, match=warning):
            model.predict(NEXT, events=events)
        return
    with warnings.catch_warnings(action="error"):
        model.predict(NEXT, events=events)
