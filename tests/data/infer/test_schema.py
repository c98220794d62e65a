import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, events_with_taste, item_table, prepared, roles

import reclick
from reclick import InputError
from reclick.data import Column, Schema
from reclick.data.store.split import TRAIN

ROWS = 600


@pytest.fixture(scope="module")
def wide():
    random = np.random.default_rng(0)
    request = np.arange(ROWS) // 3

    def ids(count):
        return random.integers(count, size=ROWS)

    return pl.DataFrame(
        {
            "Clicked": ids(2),
            "sample_weight": random.random(ROWS),
            "userId": request % 30,
            "ad_id": ids(40),
            "request_id": request,
            "event_time": 1_700_000_000 + request,
            "position": np.arange(ROWS) % 3 + 1,
            "browser": np.array(["a", "b", "c"])[ids(3)],
            "f1": ids(100),
            "f2": (random.pareto(1, ROWS) * 5).astype(int),
            "price": ids(20),
            "ratio": random.random(ROWS),
            "tags": [f"t{a}|t{b}" for a, b in zip(ids(5), ids(5), strict=True)],
            "hist_ad_id": [[a, b] for a, b in zip(ids(40), ids(40), strict=True)],
            "image": random.normal(size=(ROWS, 4)).tolist(),
            "row": np.arange(ROWS),
            "uuid": [f"u{i}" for i in range(ROWS)],
            "version": ["v1"] * ROWS,
            "blank": pl.Series([None] * ROWS, dtype=pl.String),
        }
    )


EXPECTED = {
    "Clicked": "label",
    "sample_weight": "weight",
    "userId": "user",
    "ad_id": "item",
    "request_id": "group",
    "event_time": "time",
    "position": "position",
    **dict.fromkeys(["browser", "f1"], "category"),
    **dict.fromkeys(["f2", "price", "ratio"], "number"),
    **dict.fromkeys(["tags", "hist_ad_id"], "list"),
    "image": "vector",
    **dict.fromkeys(["row", "uuid", "version", "blank"], "ignored"),
}


def test_every_role_is_inferred_with_a_reason(wide):
    columns = reclick.inspect(wide)["columns"]
    assert {column["name"]: column["role"] for column in columns} == EXPECTED
    assert all(column["reason"] for column in columns)


@pytest.mark.parametrize("network", ["dnn", "din", "deepfm"])
@pytest.mark.parametrize("numbers", ["buckets", "scaled"])
def test_a_csv_of_every_role_scores_as_its_frame_does(wide, tmp_path, network, numbers):
    wide.to_pandas().to_csv(tmp_path / "wide.csv", index=False)
    assert roles(tmp_path / "wide.csv") == EXPECTED
    model = reclick.train(wide, model=network, epochs=1, settings={"encoding.numbers": numbers})
    np.testing.assert_allclose(model.predict(tmp_path / "wide.csv"), model.predict(wide), atol=1e-5)


def test_roles_can_be_overridden(wide):
    stated = {
        "user": "f1",
        "ignore": "position,request_id",
        "columns.category": "price",
        "columns.number": ["sample_weight"],
    }
    assert roles(wide, stated) == EXPECTED | {
        "f1": "user",
        "userId": "category",
        "position": "ignored",
        "request_id": "ignored",
        "price": "category",
        "sample_weight": "number",
    }


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("item_history", "item_id"),
        ("hist_item_id", "item_id"),
        ("click_sequence", "item_id"),
        ("history", "item_id"),
        ("cate_history", "cate_id"),
        ("recentCates", "cate_id"),
        ("tags", None),
    ],
)
def test_a_list_shares_the_table_that_it_is_named_after(name, target):
    frame = pl.DataFrame({"y": [0, 1], "item_id": [1, 2], "cate_id": [3, 4], name: [[1], [2, 3]]})
    assert prepared(frame).pipeline.schema[name].history_of == target


def test_a_history_can_be_stated():
    frame = pl.DataFrame({"y": [0, 1], "item": [1, 2], "trail": ["1 5", "2"]})
    ready = prepared(frame, {"columns.history.trail": "item"})
    assert ready.pipeline.encoder.vocabularies["item"].frame["id"].sort().to_list() == [1, 2, 5]


def test_an_experiment_group_is_no_request(clicks):
    assert roles(clicks.with_columns(group=pl.col("user") % 7))["group"] == "category"


def test_an_event_log_keeps_attributes_and_drops_outcomes():
    events = events_with_taste(2000)
    random = np.random.default_rng(0)
    events = events.with_columns(
        aisle=pl.col("item") % 10,
        region=pl.col("user") % 4,
        spend=pl.col("item") + random.random(2000),
        quantity=pl.Series(1 + (random.random(2000) < 0.01)),
    )
    schema = prepared(events).pipeline.schema
    assert schema.events
    assert (schema["aisle"].describes, schema["region"].describes) == ("item", "user")
    assert schema["spend"].role == schema["quantity"].role == "ignored"


def test_an_unnamed_outcome_is_pointed_out():
    events = events_with_taste(500).with_columns(bought=pl.col("time") % 2)
    assert "--label bought" in reclick.inspect(events)["warnings"][0]
    assert reclick.inspect(events, label="bought")["kind"] == "labelled rows"


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"label": "lable"}, "no column 'lable'.*Did you mean 'label'"),
        ({}, {"ignore": "prise"}, "no column 'prise'.*Did you mean 'price'"),
        ({}, {"user": "item", "item": "item"}, "both user and item"),
        ({"label": 0}, {}, "one class: every row is 0"),
        ({"label": 1}, {"ignore": "user"}, "one class.*--user and --item"),
        ({"label": pl.col("category")}, {}, "row 2: column 'label' holds '2'"),
        ({"weight": -1}, {}, "row 1: column 'weight' holds '-1'"),
        ({"weight": 0}, {}, "weight zero"),
        ({"timestamp": pl.col("timestamp").shift()}, {}, "row 1: column 'timestamp' is empty"),
        ({}, {"ignore": "timestamp", "history": 5}, "Histories need a user, an item and a time"),
        ({}, {"ignore": "user,item,category,price,device"}, "no column to learn from"),
    ],
)
def test_mistakes_are_named(clicks, change, settings, message):
    with pytest.raises(InputError, match=message):
        prepared(clicks.with_columns(**change), settings)


@pytest.mark.parametrize("distinct", [5, 200])
@pytest.mark.parametrize("form", ["${}", "{} €", "{}%", "{} kg", "{}ms", "USD {}"])
def test_a_unit_does_not_turn_numbers_into_categories(clicks, form, distinct):
    prices = [form.format(row % distinct + 0.5) if row % 7 else "-" for row in range(len(clicks))]
    with pytest.raises(InputError, match=r"row 2: column 'price' holds .* a number with a unit"):
        prepared(clicks.with_columns(price=pl.Series(prices)))


@pytest.mark.parametrize(
    ("form", "distinct"), [("{} GB", 5), ("14.2.{}", 5), ("{}a", 200), ("Android {}.1", 200)]
)
def test_tiers_versions_and_codes_are_categories(clicks, form, distinct):
    values = pl.Series([form.format(row % distinct) for row in range(len(clicks))])
    assert roles(clicks.with_columns(phone=values))["phone"] == "category"


def test_a_stray_word_does_not_turn_numbers_into_categories(clicks):
    prices = clicks["price"].cast(pl.String).scatter(3000, "free")
    with pytest.raises(InputError, match="row 3001: column 'price' holds 'free'"):
        prepared(clicks.with_columns(prices))


def test_joins_find_their_key_and_rename_clashes():
    users = pl.DataFrame({"User ID": [str(i) for i in range(150)], "category": [0, 1, 2] * 50})
    schema = prepared(events_with_taste(500), join=[item_table(), users]).pipeline.schema
    assert (schema["category"].describes, schema["user_category"].describes) == ("item", "user")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (item_table().rename({"item": "thing"}), "shares no user or item column"),
        (item_table().with_columns(pl.col("item") // 2), "disagree about item 0"),
        (item_table().with_columns(pl.col("item") + 1000), "No item of the log is in"),
    ],
)
def test_bad_joins(table, message):
    with pytest.raises(InputError, match=message):
        prepared(events_with_taste(500), join=table)


@pytest.mark.parametrize(
    "leak",
    [
        1 - pl.col("label"),
        pl.col("label") * (pl.col("price") + 0.5),
        pl.when(pl.col("label") == 1).then(pl.col("device")),
    ],
    ids=["inverse", "dwell", "null"],
)
def test_a_column_that_gives_the_label_away(clicks, leak):
    with pytest.warns(reclick.ReclickWarning, match="'after' nearly gives away the label"):
        reclick.train(clicks.with_columns(after=leak), epochs=1, **FEW_STEPS)


def test_ids_that_seldom_repeat_are_no_leak(clicks):
    pairs = clicks.with_columns(session_id=pl.int_range(pl.len()) * 0.9 // 1)
    assert reclick.inspect(pairs)["warnings"] == []


@pytest.mark.parametrize("name", ["event_ts", "unixReviewTime", "shown_at"])
def test_the_time_is_told_from_other_times(clicks, name):
    others = {
        "signup_timestamp": 1_600_000_000 + pl.col("user"),
        "time": pl.col("timestamp") % 86_400,
    }
    frame = clicks.with_columns(**others, joined=pl.from_epoch(pl.col("user")))
    assert roles(frame.rename({"timestamp": name}).select(pl.exclude(name), name))[name] == "time"


def test_names_alone_do_not_decide(clicks):
    frame = clicks.with_columns(
        weight=pl.col("price"), rank=pl.col("item"), ctr_by_category=pl.col("true_probability")
    )
    found = roles(frame)
    assert [found[name] for name in ("weight", "rank", "ctr_by_category")] == [
        "number",
        "category",
        "number",
    ]


def test_an_outcome_in_words_is_pointed_out():
    kinds = pl.Series(["view", "click", "cart", "buy"] * 125)
    assert (
        "To predict one kind from all of them"
        in reclick.inspect(events_with_taste(500).with_columns(event_type=kinds))["warnings"][0]
    )


def test_a_stated_column_of_an_event_log_does_not_give_negatives_away():
    discount = pl.Series(np.random.default_rng(0).choice([1, 0.9], 4000, p=[0.8, 0.2]))
    events = events_with_taste(4000).with_columns(
        price=pl.col("item") * discount, hour=pl.col("time") % 24
    )
    ready = prepared(events, {"columns.number": "price,hour"})
    assert "price" in ready.samples[TRAIN].by_item
    assert "gets its event's 'hour'" in ready.notices.warnings[0]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_history_that_holds_its_own_item(clicks, labelled):
    own = pl.when(pl.col("label") == 1).then("item").otherwise(-1)
    frame = clicks.with_columns(item_history=pl.concat_list(-2, own))
    frame = frame if labelled else frame.filter(label=1)
    assert any("the row's own item" in warning for warning in reclick.inspect(frame)["warnings"])


def test_users_with_one_visit_each_still_have_a_time():
    visits = (
        events_with_taste(500).drop("time").with_columns(order_date=pl.from_epoch(pl.col("user")))
    )
    assert roles(visits)["order_date"] == "time"


def test_a_rating_becomes_a_label_by_a_stated_threshold():
    rated = events_with_taste(500).with_columns(rating=pl.col("time") % 10 / 2 + 0.5)
    for settings, share in (({}, 0.3), ({"columns.threshold": 3}, 0.5)):
        found = reclick.inspect(rated, settings=settings)
        assert found["parts"]["train"]["positives"] == 400 * share
        assert "or more is a positive" in found["notes"][0]
    assert reclick.inspect(rated, ignore="rating")["kind"] == "events"
    assert reclick.inspect(rated, loss="mse")["kind"] == "labelled values"
    assert reclick.inspect(rated.with_columns(rating=pl.col("item") % 5 + 1))["kind"] == "events"
    with pytest.raises(InputError, match="row 1: column 'rating' is empty"):
        prepared(rated.with_columns(pl.col("rating").shift()))


def test_a_time_gives_its_hour_and_weekday_where_they_vary():
    def derived(step, settings=None):
        frame = events_with_taste(500).with_columns(time=1_700_006_400 + pl.col("time") * step)
        return [name for name in roles(frame, settings) if name not in frame.columns]

    assert derived(3600) == ["hour_of_day", "day_of_week"]
    assert derived(86_400) == ["day_of_week"]
    assert derived(60) == ["hour_of_day"]
    assert derived(3600, {"columns.time_features": False}) == []
    assert "hour_of_day" not in roles(events_with_taste())


def test_the_hour_is_learned_and_a_row_without_a_time_still_scores():
    hours = np.arange(3000)
    frame = pl.DataFrame(
        {"time": 1_700_006_400 + hours * 3600, "ad": hours % 5, "label": hours % 24 < 6}
    )
    with pytest.warns(reclick.ReclickWarning, match="hour_of_day"):
        model = reclick.train(frame, epochs=3)
    night, noon = model.predict(
        pl.DataFrame({"time": ["2024-01-31 03:00", "2024-01-31 12:00"], "ad": 1})
    )
    assert night > noon + 0.5
    assert np.isfinite(model.predict(pl.DataFrame({"ad": [1]}))).all()


def test_stray_times_are_noted_and_leave_the_split_alone(clicks):
    strays = clicks["timestamp"].scatter([5, 6], [-2_300_000_000, 2_122_867_355])
    found = reclick.inspect(clicks.with_columns(strays))
    assert found["split"] == "by time"
    assert any("far from the rest" in note for note in found["notes"])


def test_row_numbers_and_row_ids_are_dropped_with_a_word(clicks):
    frame = clicks.with_columns(
        line=pl.int_range(pl.len()) % 2000, id=pl.int_range(pl.len()) * 7919
    )
    assert "Left out as row numbers or row IDs: line, id." in reclick.inspect(frame)["notes"]


def test_a_rare_outcome_is_flagged_by_its_name(clicks):
    sometimes = pl.int_range(pl.len()) % 9 == 0
    frame = clicks.with_columns(is_like=pl.col("label") * sometimes, video_duration=pl.col("price"))
    (warning,) = reclick.inspect(frame)["warnings"]
    assert "'is_like' is named like an outcome" in warning


def test_columns_that_no_new_row_has_are_ignored(clicks):
    found = roles(clicks.with_columns(nonclk=1 - pl.col("label"), propensity_score=pl.col("price")))
    assert found["nonclk"] == found["propensity_score"] == "ignored"


def test_other_dates_are_ignored_and_versions_are_no_dates(clicks):
    few = pl.col("item") % 3
    frame = clicks.with_columns(
        date=20240101 + few, version=pl.format("10.12.1{}", few), clicks_item=pl.col("item")
    )
    found = roles(frame)
    assert [found[name] for name in ("date", "version", "clicks_item")] == [
        "ignored",
        "category",
        "number",
    ]


def test_a_changed_schema_finds_its_own_columns():
    old, new = (Column(name="price", role=role, reason="") for role in ("number", "ignored"))
    schema, unread = (Schema(columns=(old,), events=False) for _ in range(2))
    assert schema["price"] == old
    assert schema == unread
    assert schema.model_copy(update={"columns": (new,)})["price"] == new
