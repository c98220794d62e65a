"""Tables that are keyed by a request, an order or any other shared column."""

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, prepared, roles

import reclick
from reclick import InputError, ReclickWarning


@pytest.fixture(scope="module")
def tables():
    random, count = np.random.default_rng(0), 600
    visits = pl.DataFrame(
        {
            "visit_no": np.arange(count),
            "user": random.integers(50, size=count),
            "time": 1_700_000_000 + 500 * np.arange(count),
            "page": random.choice(["home", "search"], count),
        }
    )
    rows = {"visit_no": np.repeat(np.arange(count), 4), "item": random.integers(30, size=4 * count)}
    log = pl.DataFrame(rows | {"label": random.integers(2, size=4 * count)})
    return log, visits.sample(fraction=1, shuffle=True, seed=0)


def flat(log, visits):
    return log.join(visits, "visit_no", "left", maintain_order="left")


def test_it_gives_the_model_of_the_joined_log(tables):
    log, visits = tables
    early, late = log.head(2000), log.tail(400)
    ours = reclick.train(early, join=visits, epochs=1, **FEW_STEPS)
    theirs = reclick.train(
        flat(early, visits), epochs=1, settings={"columns.group": "visit_no"}, **FEW_STEPS
    )
    whole = flat(late, visits)
    np.testing.assert_array_equal(ours.predict(late, join=visits), theirs.predict(whole))
    np.testing.assert_array_equal(ours.predict(whole), theirs.predict(whole))
    found = ours.evaluate(late, join=visits, events=late)
    assert found["auc"] == theirs.evaluate(whole, events=whole)["auc"]
    with pytest.raises(InputError, match="from a table by visit_no, which --join can bring"):
        ours.predict(late)
    ours.update(late, join=visits), theirs.update(whole)
    np.testing.assert_allclose(ours.predict(whole), theirs.predict(whole), atol=1e-6)


def test_a_table_may_bring_the_key_of_another(tables):
    log, visits = tables
    users = pl.DataFrame({"user": range(50), "tier": ["a", "b"] * 25})
    items = pl.DataFrame({"item": range(30), "shop_id": np.arange(30) % 6})
    shops = pl.DataFrame({"shop_id": range(6), "city": list("xyzxyz")})
    model = reclick.train(log, join=[users, shops, visits, items], epochs=1, **FEW_STEPS)
    schema = model._state.pipeline.schema
    assert (schema["tier"].describes, schema["city"].describes) == ("user", "item")
    assert schema["city"].reason.startswith("joined by shop_id; ")
    rows = flat(log, visits).head(50)
    np.testing.assert_array_equal(model.predict(rows, join=[items, shops]), model.predict(rows))
    moved = shops.with_columns(city=pl.lit("x"))
    assert (model.predict(rows, join=[items, moved]) != model.predict(rows)).any()


def test_names_that_clash_and_columns_that_are_stated(tables):
    log, visits = tables
    log = log.with_columns(page=pl.col("item") % 3)
    visits = visits.rename({"user": "who"})
    assert roles(log, {"user": "who"}, join=visits) == {
        "visit_no": "group",
        "item": "item",
        "label": "label",
        "page": "category",
        "who": "user",
        "time": "time",
        "visit_no_page": "category",
        "hour_of_day": "category",
        "day_of_week": "category",
    }
    model = reclick.train(log, join=visits, user="who", epochs=1, **FEW_STEPS)
    whole = flat(log, visits.rename({"page": "visit_no_page"}))
    np.testing.assert_array_equal(model.predict(log, join=visits), model.predict(whole))


def test_several_columns_can_be_the_key(tables):
    log = flat(*tables).drop("visit_no")
    pairs = (
        log.select("user", "item")
        .unique()
        .with_columns(affinity=pl.col("user") / 7 + pl.col("item"))
    )
    found = prepared(log, join=pairs).whole.frame
    np.testing.assert_allclose(found["affinity"], found["user"] / 7 + found["item"], rtol=1e-6)


def test_each_split_may_have_its_own_table(tables):
    log, visits = tables
    halves = visits.with_columns(late=pl.col("visit_no") >= 500).partition_by(
        "late", include_key=False
    )
    ready = prepared(log.head(2000), valid=log.tail(400), join=halves)
    assert [rows["user"].null_count() for rows in ready.rows.values()] == [0, 0]


def test_rows_that_the_table_lacks_are_counted(tables):
    log, visits = tables
    some = visits.filter(pl.col("visit_no") >= 100)
    with pytest.raises(InputError, match="row 1: its visit_no 0 is not in the frame, which has"):
        prepared(log, join=some)
    assert len(prepared(log, {"read.skip_broken": True}, join=some).whole) == 2000
    model = reclick.train(log, join=visits, epochs=1, **FEW_STEPS)
    with pytest.warns(ReclickWarning, match="lacks the visit_no of 400 of the 2,400 rows"):
        model.predict(log, join=some)
    with pytest.raises(InputError, match="and neither is any other"):
        prepared(log, join=visits.with_columns(pl.col("visit_no") + 1000))


def test_rows_that_disagree_are_refused(tables):
    log, visits = tables
    prepared(log, join=pl.concat([visits, visits]))
    other = visits.filter(visit_no=7).with_columns(page=pl.lit("cart"))
    with pytest.raises(InputError, match="disagree about visit_no 7"):
        prepared(log, join=pl.concat([visits, other]))


def test_a_tables_own_id_is_no_key(tables):
    log = flat(*tables).with_row_index("id")
    with pytest.raises(InputError, match="Give it a column 'user' or 'item'"):
        prepared(log, join=pl.DataFrame({"id": range(3000), "age": np.arange(3000) % 50}))


def test_a_table_may_list_the_clicks_alone(tables):
    log = flat(*tables).with_row_index("impression_no")
    clicks = log.filter(label=1).select("impression_no", "label")
    ready = prepared(log.drop("label"), join=clicks)
    assert (ready.whole.labels.tolist(), ready.notices.warnings) == (log["label"].to_list(), [])
