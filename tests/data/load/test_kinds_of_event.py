"""Logs with a row for each event, and a column that says which kind it is."""

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, NO_SPLIT, as_kinds_of_event, decoded, prepared, shop

import reclick
from reclick import InputError, ReclickWarning
from reclick.data import TEST, TRAIN, VALID


@pytest.fixture(scope="module")
def labelled(clicks):
    rows = clicks.select("user", "item", "device", "label")
    return rows.with_columns(timestamp=1_700_000_000 + 60 * pl.int_range(pl.len()))


@pytest.fixture(scope="module")
def buys():
    return shop()


@pytest.fixture(scope="module")
def buy_model(buys):
    return reclick.train(buys.head(6000), label="buy", epochs=6, batch_size=64)


def labels_of(rows, columns=("user", "item", "event_type", "time"), **settings):
    log = pl.DataFrame(rows, list(columns), orient="row")
    ready = prepared(log, NO_SPLIT | settings)
    return ready.rows[TRAIN].labels.tolist(), ready.notices


def test_impressions_and_clicks_give_the_model_of_labelled_rows(labelled):
    log = as_kinds_of_event(labelled)
    ours, theirs = (reclick.train(each, epochs=1, **FEW_STEPS) for each in (log, labelled))
    np.testing.assert_array_equal(ours.predict(labelled), theirs.predict(labelled))
    later = labelled.head(900).with_columns(pl.col("timestamp") + 400_000)
    raw = as_kinds_of_event(later)
    expected = theirs.evaluate(later, events=later, by="device")
    for given in (raw, later):
        found = ours.evaluate(given, events=given, by="device")
        assert (found["auc"], found["slices"]) == (expected["auc"], expected["slices"])
    same = ours.evaluate(raw, events=raw, against=ours.predict(raw, events=raw))
    assert same["against"]["auc"] == pytest.approx(expected["auc"])
    ours.update(raw), theirs.update(later)
    np.testing.assert_allclose(ours.predict(later), theirs.predict(later), atol=1e-6)


def test_a_request_may_bring_impressions_and_their_clicks(labelled):
    model = reclick.train(as_kinds_of_event(labelled), epochs=1, **FEW_STEPS)
    own = labelled.head(12).with_columns(pl.col("timestamp") + 400_000, user=3)
    assert own["label"].sum() > 0
    events, context = as_kinds_of_event(own), {"user": 3, "device": "phone"}
    ranked = model.rank(context, own["item"].unique().to_list(), k=None, events=events)
    rows = [context | {"item": item} for item in ranked["item"]]
    np.testing.assert_allclose(ranked["score"], model.predict(rows, events=own), atol=1e-6)


def test_a_click_labels_the_last_impression_before_it():
    labels, notices = labels_of(
        [
            (1, "a", "impression", 10),
            (1, "a", "impression", 20),
            (1, "a", "click", 25),
            (1, "a", "click", 26),
            (1, "a", "impression", 30),
            (2, "a", "impression", 24),
            (2, "b", "Click", 40),
            (2, "b", "IMPRESSION", 40),
            (3, "b", "click", 5),
            (3, "b", "impression", 50),
        ]
    )
    assert labels == [0, 1, 0, 0, 1, 0]
    assert "1 more click rows repeat" in " ".join(notices.notes)
    assert "1 of the 4 click rows have no impression" in notices.warnings[0]


def test_a_window_bounds_the_wait():
    start = 1_700_000_000
    rows = [(1, "a", "impression", 0), (1, "a", "click", 1800)]
    rows += [(2, "b", "impression", 0), (2, "b", "click", 1801)]
    rows = [(*row[:3], start + row[3]) for row in rows]
    labels, notices = labels_of(rows)
    assert labels == [1, 1]
    assert "flatters the metrics" in notices.warnings[0]
    labels, notices = labels_of(rows, **{"columns.window": "30m", "history.lag": "30m"})
    assert labels == [1, 0]
    assert ["within columns.window" in warning for warning in notices.warnings] == [True]


def test_a_request_beats_the_order_and_is_all_that_a_click_needs():
    labels, _ = labels_of(
        [
            ("r1", 1, "a", "impression", 10),
            ("r2", 1, "a", "impression", 20),
            ("r1", None, "a", "click", 30),
            ("r3", 2, "b", "click", 39),
            ("r3", 2, "a", "impression", 40),
            ("r3", 2, "b", "impression", 40),
            ("r4", None, "c", "impression", 50),
            ("r4", None, None, "click", 51),
        ],
        ("request_id", "user", "item", "event_type", "time"),
    )
    assert labels == [1, 0, 0, 1, 1]


def test_anonymous_users_do_not_click_for_each_other():
    rows = [(None, "a", "impression", 1), (None, "a", "click", 2)]
    rows += [(1, "b", "impression", 3), (1, "b", "click", 4)]
    rows += [(2, "c", "impression", 5)]
    assert labels_of(rows)[0] == [1, 0]


def test_the_advice_for_clicks_that_replace_their_impressions_works(labelled):
    kind = pl.when(pl.col("label") == 1).then(pl.lit("click")).otherwise(pl.lit("impression"))
    log = labelled.with_columns(action=kind).drop("label")
    assert "--set columns.shown=impression,click" in prepared(log).notices.warnings[0]
    ready = prepared(log, NO_SPLIT | {"columns.shown": "impression,click"})
    assert ready.rows[TRAIN].labels.tolist() == labelled["label"].to_list()


def test_any_kinds_in_any_column_can_be_named():
    rows = [(1, "a", 1, 1), (1, "a", 4, 2), (2, "b", 1, 3), (2, "b", 2, 4), (3, "b", 1, 5)]
    stated = {"columns.event": "what", "columns.shown": "1", "label": "4"}
    columns = ("user", "item", "what", "time")
    assert labels_of(rows, columns, **stated)[0] == [1, 0, 0]
    assert labels_of(rows, columns, **stated | {"label": "2+4"})[0] == [1, 1, 0]


def test_a_column_that_only_clicks_fill_is_not_learned_from(labelled):
    log = as_kinds_of_event(labelled).with_columns(
        dwell=pl.when(event_type="click").then(pl.int_range(pl.len()) / 7)
    )
    assert prepared(log).pipeline.schema["dwell"].role == "ignored"


def test_an_items_own_type_is_no_kind_of_event(labelled):
    kinds = pl.Series(["show", "click"]).gather(labelled["item"] % 2)
    schema = prepared(labelled.drop("label").with_columns(type=kinds)).pipeline.schema
    assert (schema.events, schema["type"].describes) == (True, "item")


def test_without_a_flag_all_actions_count_and_a_warning_says_so(buys):
    (warning,) = reclick.inspect(buys)["warnings"]
    assert "(view 73%, cart 18%, buy 9%)" in warning
    assert "--label buy" in warning
    assert not reclick.inspect(buys, ignore="event_type")["warnings"]
    with pytest.raises(InputError, match="Did you mean 'buy'"):
        reclick.inspect(buys, label="buys")


def test_other_kinds_enter_histories_and_are_not_trained_on(buys):
    ready = prepared(buys, {"label": "buy", "history.length": 5})
    bought = buys.with_row_index().filter(event_type="buy")
    assert sum(map(len, ready.rows.values())) == bought.height
    shares = [len(ready.rows[part].with_other_kinds) for part in (TRAIN, VALID, TEST)]
    assert sum(shares) == buys.height
    samples, last = ready.samples[TEST], bought["index"][-1]
    histories = decoded(ready, samples, "item_history")
    assert histories[-1] == buys["item"][last - 5 : last].to_list()


def test_a_cart_counts_for_more_than_a_view(buy_model, buys):
    later = buys.slice(6000)
    carted = later.with_columns(pl.col("time") + 10).filter(event_type="cart")
    viewed = later.filter(event_type="view").join(carted, ["user", "item"], "anti")
    viewed = carted.drop("item").join_asof(viewed.select("time", "item"), on="time")
    scores = [buy_model.predict(rows, events=later) for rows in (carted, viewed)]
    assert (scores[0] > scores[1]).mean() > 0.9


def test_a_log_without_signal_gives_chance(buys):
    noise = buys.with_columns(item=np.random.default_rng(0).zipf(1.3, buys.height) % 3000)
    settings = {"negatives.sampling": "popularity", "negatives.held_out": 5, "split.test": 0.3}
    model = reclick.train(noise, label="buy", epochs=2, batch_size=64, settings=settings)
    assert model.summary["test"]["auc"] == pytest.approx(0.5, abs=0.06)


def test_it_is_saved_served_and_updated_with_all_its_kinds(buy_model, buys, tmp_path):
    buy_model.save(tmp_path)
    model, later = reclick.load(tmp_path), buys.slice(6000)
    np.testing.assert_array_equal(model.predict(later), buy_model.predict(later))
    cart = {"user": 7, "item": 399, "event_type": "cart", "time": later["time"][0]}
    ranked = model.rank({"user": 7}, list(range(400)), events=[cart])
    assert ranked["item"][0] == 399
    assert ranked["score"][0] == pytest.approx(
        model.predict([cart | {"time": None}], events=[cart])
    )
    assert model.recommend([7], k=1, events=[cart])["item"].to_list() == [399]
    with pytest.raises(InputError, match="has no 'buy' event"):
        model.update(later.filter(event_type="view"))
    model.update(later)
    model.save(tmp_path)
    kinds = reclick.load(tmp_path)._state.pipeline.features["kind-signals"].kinds
    counts = {name: len(each.log.whole) for name, each in kinds.items()}
    assert counts == dict(buys["event_type"].value_counts().rows())


def test_rows_that_were_held_out_keep_their_other_kinds(buys, tmp_path):
    first = reclick.train(buys.head(6000), label="buy", epochs=1, settings={"catch_up": False})
    first.save(tmp_path)
    model = reclick.load(tmp_path)
    model.update(buys.slice(6000))
    log = model._state.pipeline.features["signals"].log.whole
    assert (len(log), bool((log.parts[:7000] == TRAIN).all())) == (buys.height, True)


def test_a_kind_that_training_lacked_is_named(buy_model, buys):
    later = buys.slice(6000).with_columns(pl.col("event_type").replace("buy", "purchase"))
    with pytest.warns(ReclickWarning, match="'purchase' events, a kind that training did not"):
        buy_model.predict(later, events=later)


def test_other_kinds_may_lack_their_item_or_a_time(buys):
    is_search = (pl.col("event_type") == "view") & (pl.col("item") % 3 == 0)
    log = buys.with_columns(item=pl.when(~is_search).then("item"))
    for each in (log, log.drop("time")):
        model = reclick.train(each, label="buy", epochs=1, **FEW_STEPS)
        assert np.isfinite(model.predict(each.drop_nulls().head(50))).all()


def test_the_kinds_may_come_one_after_the_other(labelled):
    few = labelled.with_columns(pl.col("item") % 3)
    stacked = as_kinds_of_event(few).sort("event_type", maintain_order=True)
    assert prepared(stacked, NO_SPLIT).rows[TRAIN].labels.tolist() == few["label"].to_list()


def test_guests_are_matched_by_their_session_or_left_out(labelled):
    guests = labelled.with_columns(
        session_id="user", user=pl.when(pl.col("user") % 3 > 0).then("user")
    )
    log = as_kinds_of_event(guests)
    assert prepared(log, NO_SPLIT).rows[TRAIN].labels.tolist() == labelled["label"].to_list()
    ready = prepared(log.drop("session_id"), NO_SPLIT)
    assert ready.rows[TRAIN].labels.tolist() == guests.drop_nulls()["label"].to_list()
    (warning,) = ready.notices.warnings
    assert f"{guests['user'].null_count():,} impression and" in warning


def test_a_random_split_keeps_a_cart_with_the_impression_that_it_followed(labelled):
    carts = labelled.filter(label=1).drop("label").with_columns(pl.col("timestamp") + 9)
    log = pl.concat([as_kinds_of_event(labelled), carts.with_columns(event_type=pl.lit("cart"))])
    for rows in prepared(log, {"split.method": "random"}).rows.values():
        whole = rows.with_other_kinds
        assert sorted(whole.times[whole.labels > 1]) == sorted(rows.times[rows.positive] + 9e6)


def test_a_rating_stays_the_label(labelled):
    kinds = pl.Series(["view", "click"]).gather(labelled["label"])
    log = labelled.with_columns(rating=pl.int_range(pl.len()) % 5 + 1, action=kinds).drop("label")
    assert prepared(log).pipeline.schema.labels == ("rating",)
