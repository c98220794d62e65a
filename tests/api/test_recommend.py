from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import FEW_STEPS, events_with_taste, in_history, item_table, parity_of_three
from polars.testing import assert_frame_equal

import reclick
from reclick.errors import InputError
from reclick.recommendation import recommender

START = datetime(2024, 1, 1)
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
EVENTS = events_with_taste(900, 30).with_columns(time=START + pl.duration(hours="time"))
ONCE_EACH = EVENTS.unique(["user", "item"], keep="first", maintain_order=True)
PRESENT = EVENTS["time"].max() + timedelta(microseconds=1)
MIDDLE = EVENTS["time"][200]


def trained(data, **options):
    return reclick.train(data, schedule="direct", epochs=1, **FEW_STEPS, **options)


@pytest.fixture(scope="module")
def shop():
    return trained(EVENTS, join=item_table(220))


@pytest.fixture(scope="module")
def reviews():
    return trained(ONCE_EACH, settings={"history.lag": 7200})


def assert_is_the_top(found, model, users, items, k, barred=None, **newer):
    """Compares with `predict` on every pair of one of `users`, a frame, and one of `items`."""
    pairs = users.join(pl.DataFrame({"item": items}), how="cross")
    pairs = pairs if barred is None else pairs.join(barred, on=["user", "item"], how="anti")
    pairs = pairs.with_columns(expected=model.predict(pairs, **newer))
    assert found.columns == ["user", "item", "rank", "score"]
    assert found["user"].unique(maintain_order=True).to_list() == users["user"].to_list()
    for (user,), own in found.join(pairs, on=["user", "item"], how="left").group_by("user"):
        own, best = own.sort("rank"), pairs.filter(user=user)["expected"].sort(descending=True)[:k]
        assert own["rank"].to_list() == list(range(1, len(best) + 1))
        assert own["item"].is_unique().all()
        assert own["score"].to_list() == pytest.approx(own["expected"].to_list(), abs=1e-5)
        assert own["score"].to_list() == pytest.approx(best.to_list(), abs=1e-5)


def at(time, *users):
    return pl.DataFrame({"user": users}).with_columns(time=time)


def test_by_default_every_user_gets_twenty_as_of_right_after_the_log(shop, monkeypatch):
    monkeypatch.setattr(recommender, "_PAIRS_AT_ONCE", 1500)
    assert len(list(shop.recommend_blocks())) > 3
    assert_is_the_top(shop.recommend(), shop, at(PRESENT, *range(30)), EVENTS["item"].unique(), 20)


def test_nothing_at_or_after_the_time_counts(shop):
    earlier = EVENTS.filter(pl.col("time") < MIDDLE)
    found = shop.recommend([5, 2], k=999, time=MIDDLE, repeats=False)
    assert_is_the_top(found, shop, at(MIDDLE, 5, 2), earlier["item"].unique(), 999, earlier)
    later = at(MIDDLE, 5).with_columns(item=219)
    assert found.equals(shop.recommend([5, 2], k=999, time=MIDDLE, repeats=False, events=later))
    assert shop.recommend([5], time=START).is_empty()


@pytest.mark.parametrize(
    "time",
    [date(2024, 1, 9), "2024-01-09", "2024-01-09T01:00:00+01:00", 1704758400, 1704758400000.0,
     "1704758400", pd.Timestamp("2024-01-09"), np.datetime64("2024-01-09")],
)  # fmt: skip
def test_a_time_is_read_like_those_of_the_log(shop, time):
    expected = shop.recommend([1], time=datetime(2024, 1, 9, tzinfo=UTC))
    assert shop.recommend([1], time=time).equals(expected)


def test_users_may_bring_their_own_times(shop):
    users = pl.DataFrame({"user": [4, 3, 2], "time": [None, MIDDLE, PRESENT + timedelta(days=9)]})
    with pytest.warns(reclick.ReclickWarning, match="own 'time'"):
        found = shop.recommend(users)
    assert_frame_equal(found, pl.concat(shop.recommend([u], time=t) for u, t in users.rows()))
    assert shop.recommend(users, time=MIDDLE).equals(shop.recommend([4, 3, 2], time=MIDDLE))


def test_past_items_are_left_out_where_users_never_repeat(reviews):
    last, items = ONCE_EACH.row(-1, named=True), ONCE_EACH["item"].unique()
    users = at(last["time"] + timedelta(hours=2, microseconds=1), last["user"], 999)
    found = reviews.recommend(users["user"], k=500)
    assert_is_the_top(found, reviews, users, items, 500, ONCE_EACH)
    assert_is_the_top(reviews.recommend(users["user"], repeats=True), reviews, users, items, 20)
    within_the_lag = {"time": last["time"] + timedelta(seconds=1), "items": [last["item"], 1000]}
    assert reviews.recommend(last["user"], **within_the_lag)["item"].to_list() == [1000]


def test_newer_events_and_tables_count_for_one_call(shop):
    before, later = shop.recommend([1]), PRESENT + timedelta(days=1)
    newer = {"events": at(later, 1, 77).with_columns(item=219)}
    newer["join"] = item_table().with_columns(category=pl.lit("c1"))
    found, users = shop.recommend([1, 77], **newer), at(later + timedelta(microseconds=1), 1, 77)
    assert_is_the_top(found, shop, users, [*EVENTS["item"].unique(), 219], 20, **newer)
    assert shop.recommend([1]).equals(before)


def test_items_take_the_place_of_the_catalogue(shop, tmp_path):
    users, items = at(PRESENT, 1, 2), [11, 12, 215, 5000]
    assert_is_the_top(shop.recommend([1, 2], items=[*items, 11]), shop, users, items, 20)
    stock = pl.DataFrame({"item": [5000, 5001], "category": ["c1", "c2"], "left": [3, 4]})
    stock.write_csv(tmp_path / "stock.csv")
    found = shop.recommend([1, 2], items=tmp_path / "stock.csv")
    assert_is_the_top(found, shop, users, stock["item"], 20, join=stock.drop("left"))


@pytest.mark.parametrize(
    "users",
    [[2, 1, 2], np.array([2, 1]), pl.Series([2, 1]), pd.Series([2, 1], [7, 8]), (u for u in (2, 1)),
     pl.DataFrame({"who": [2, 1]}), pd.DataFrame({"User": [2, 2, 1], "item": 3}),
     pl.LazyFrame({"user": [2, 1]}), [{"user": 2}, {"user": 1}]],
)  # fmt: skip
def test_users_may_be_given_in_many_ways(shop, users):
    assert shop.recommend(users).equals(shop.recommend([2, 1]))


def test_ids_come_back_as_they_were_written(shop):
    found = shop.recommend(["1", "1.0", "007", None], k=1, items=["11"])
    assert found.select("user", "item").rows() == [("1", "11"), ("007", "11"), (None, "11")]
    assert found["score"][0] == pytest.approx(shop.recommend(1, items=[11])["score"][0], abs=1e-5)
    assert shop.recommend([]).columns == shop.recommend(items=[]).columns == found.columns


def test_a_file_of_ids_needs_no_header(shop, tmp_path):
    named, file = trained(EVENTS.with_columns(pl.format("u{}", "user"))), tmp_path / "users.txt"
    for model, text, users in [
        (shop, "2\n1\n", [2, 1]),
        (shop, "2", [2]),
        (named, "u2\nu1\n", ["u2", "u1"]),
        (named, "customer_id\nu2\n", ["u2"]),
    ]:
        file.write_text(text)
        assert model.recommend(file, k=1)["user"].to_list() == users
    file.write_text("newcomer\nu2\n")
    with pytest.warns(reclick.ReclickWarning, match="'newcomer' is taken for the column's name"):
        named.recommend(file)


def test_a_model_of_impressions_uses_the_users_context(model, clicks):
    users = pl.DataFrame({"user": [3, 4], "device": ["phone", None]})
    time = clicks["timestamp"].max() + 60
    found, items = model.recommend(users, time=time, repeats=True), clicks["item"].unique()
    assert_is_the_top(found, model, users.with_columns(timestamp=time), items, 20)
    with pytest.warns(reclick.ReclickWarning, match="'device', which will count as unknown"):
        alone = model.recommend([4], time=time, repeats=True)
    assert alone["score"].to_list() == pytest.approx(found["score"][20:].to_list(), abs=1e-5)


@pytest.mark.parametrize("signals", [True, False])
def test_a_log_without_times(signals):
    log = ONCE_EACH.drop("time")
    model = trained(log, settings={"signals": signals, "split.valid": 0, "split.test": 0})
    users, newer = pl.DataFrame({"user": [3, 99]}), pl.DataFrame({"user": [3], "item": [14]})
    assert_is_the_top(model.recommend(users), model, users, log["item"].unique(), 20, log)
    if model._predictor.pipeline.schema.reads_events:
        found = model.recommend([3], k=500, events=newer)["item"]
        assert set(found) == set(log["item"]) - {14, *log.filter(user=3)["item"]}
    with pytest.raises(InputError, match="without times"):
        model.recommend(time=START)


def test_a_history_that_is_given_as_a_list_is_the_users_past():
    model = trained(in_history(300).with_columns(user=pl.int_range(300)))
    users = pl.DataFrame({"user": [1000], "item_history": [[1, 2]]})
    barred = pl.DataFrame({"user": 1000, "item": [1, 2]})
    assert_is_the_top(model.recommend(users, repeats=False), model, users, range(8), 20, barred)


def test_a_model_without_any_events(clicks):
    log = clicks.select("label", "user", "item").head(500)
    model = trained(log, settings={"signals": False, "split.valid": 0, "split.test": 0})
    users = log.select(pl.col("user").unique().sort())
    assert_is_the_top(model.recommend(k=2), model, users, log["item"].unique(), 2)
    with pytest.warns(reclick.ReclickWarning, match="cannot leave out"):
        model.recommend([1], repeats=False)


def test_a_model_that_was_saved_without_its_events(tmp_path):
    trained(ONCE_EACH, settings={"carry": False}).save(tmp_path)
    model, users = reclick.load(tmp_path), at(PRESENT, 3)
    with pytest.raises(InputError, match="--events"):
        model.recommend([3])
    found = model.recommend([3], time=PRESENT, events=ONCE_EACH)
    items = ONCE_EACH["item"].unique()
    assert_is_the_top(found, model, users, items, 20, ONCE_EACH, events=ONCE_EACH)


def test_a_model_of_format_1():
    model, rows = reclick.load(FORMAT_1 / "model"), pl.read_csv(FORMAT_1 / "next.csv")
    with pytest.warns(reclick.ReclickWarning, match="unknown"):
        assert model.recommend(k=1)["user"].to_list() == list(range(8))
    users = rows.head(1).select("user", "device", "tags", "image", "timestamp")
    found = model.recommend(users, k=3, time=users["timestamp"][0], repeats=True)
    assert_is_the_top(
        found, model, users, pl.read_csv(FORMAT_1 / "trained.csv")["item"].unique(), 3
    )


def test_recommending_follows_an_update():
    model = trained(EVENTS.head(300))
    model.recommend([1])
    model.update(EVENTS.tail(100).with_columns(item=1000))
    assert 1000 in model.recommend([1], k=500)["item"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k is 0"),
        ({"time": "soon"}, "The time holds 'soon'"),
        ({"users": pl.DataFrame({"a": [1], "b": [2]})}, "no column 'user'"),
        ({"users": [[1]]}, "users cannot be read"),
        ({"users": "alice"}, r"give a list: \['alice'\]"),
        ({"items": [1, None]}, "list of items, row 2"),
    ],
)
def test_bad_input_is_named(shop, options, message):
    with pytest.raises(InputError, match=message):
        shop.recommend(**options)


def test_a_model_without_users_cannot_recommend():
    with pytest.raises(InputError, match=r"cannot recommend.*--user"):
        trained(parity_of_three(100)).recommend()


def test_rank_gives_a_repeated_candidate_once(shop):
    own = {"item": 11, "category": "c2"}
    candidates = [11, "11", 21, {"item": 11, "category": None}, own, 11.0, dict(own), 31]
    ranked = shop.rank({"user": 1}, candidates, k=None)
    assert sorted(ranked["index"]) == [0, 2, 4, 7]
    for k in (1, 2, 3):
        assert shop.rank({"user": 1}, candidates, k=k).equals(ranked.head(k))


def test_the_command_streams_the_same_lists(shop, run):
    shop.save("model")
    shop = reclick.load("model")
    Path("users.csv").write_text("user\n2\n=1+1\n")
    Path("stock.csv").write_text("item\n11\n12\n13\n")
    assert run("recommend", "model", "--out", "all.parquet", "--json").json["users"] == 30
    assert pl.read_parquet("all.parquet").equals(shop.recommend())
    flags = "--users", "users.csv", "--items", "stock.csv", "--k", 2, "--time", MIDDLE
    expected = shop.recommend(["2", "=1+1"], items=[11, 12, 13], k=2, time=MIDDLE, repeats=False)
    result = run("recommend", "model", *flags, "--no-repeats", "--no-shortlist")
    assert pl.read_csv(result.out.encode()).drop("user").equals(expected.drop("user"))
    assert "'=1+1," in result.out
    assert "Past items are left out" in result.err
    result = run("recommend", "model", *flags, "--no-repeats", "--json")
    assert result.json["recommendations"] == expected.to_dicts()
    assert "is an input" in run("recommend", "model", *flags, "--out", "stock.csv").err
