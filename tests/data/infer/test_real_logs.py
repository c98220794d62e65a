"""Logs as people keep them: ratings under other names, guests, ranges and showings."""

import polars as pl
import pytest
from logs import events_with_taste, roles

import reclick
from reclick import InputError

ROWS = 600
ROW = pl.col("time")


@pytest.fixture(scope="module")
def events():
    return events_with_taste(ROWS, users=30)


def reasons(data, **options):
    return {each["name"]: each["reason"] for each in reclick.inspect(data, **options)["columns"]}


@pytest.mark.parametrize("name", ["Book-Rating", "beerRating", "review_stars"])
def test_a_rating_of_anything_is_the_rating(events, name):
    found = reasons(events.with_columns((ROW % 10 + 1).alias(name)))
    assert found[name] == "its name; 7 or more is a positive"


@pytest.mark.parametrize(
    "other",
    [
        (ROW % 5).alias("avg_rating"),
        (pl.col("item") % 5).alias("product_rating"),
        (ROW % 97 / 20).alias("seller_rating"),
        pl.format("PG{}", ROW % 5).alias("content_rating"),
    ],
)
def test_other_ratings_are_no_label(events, other):
    assert reclick.inspect(events.with_columns(other))["kind"] == "events"


def test_a_rating_with_gaps_is_not_dropped_in_silence(events):
    rated = events.with_columns(book_rating=pl.when(ROW % 7 > 0).then(ROW % 5 + 1))
    assert "--label book_rating" in reclick.inspect(rated)["warnings"][0]
    assert reclick.inspect(rated.drop_nulls(), label="book_rating")["kind"] == "labelled rows"


@pytest.mark.parametrize("code", [-1, 0])
def test_unrated_rows_are_counted(events, code):
    rated = events.with_columns(rating=pl.when(ROW % 3 > 0).then(ROW % 10 + 1).otherwise(code))
    assert f"is {code} in 200 of the 600 rows" in reclick.inspect(rated)["warnings"][0]
    assert not reclick.inspect(rated.filter(pl.col("rating") > 0))["warnings"]
    assert not reclick.inspect(rated, ignore="rating")["warnings"]


@pytest.mark.parametrize("lowest", [0, -2])
def test_a_scale_may_begin_at_zero_or_below(events, lowest):
    assert not reclick.inspect(events.with_columns(rating=ROW % 8 + lowest))["warnings"]


def test_only_an_id_is_called_one(events):
    found = reasons(events.with_columns(label=ROW % 2, device=ROW % 3, shop_id=ROW % 7))
    assert "it is a category" in found["device"]
    assert "it is an ID" in found["shop_id"]


@pytest.mark.parametrize("last", ["5+", ">4", "5 or more", "5-9"])
def test_a_scale_that_ends_in_a_range_is_a_category(events, last):
    size = pl.when(ROW % 23 == 0).then(pl.lit(last)).otherwise((ROW % 4 + 1).cast(pl.String))
    assert roles(events.with_columns(label=ROW % 2, family_size=size))["family_size"] == "category"


def test_skipped_rows_have_no_say_in_the_roles(events):
    log = events.with_columns(country=pl.col("user") % 4, user=pl.when(ROW % 4 > 0).then("user"))
    found = roles(log, {"read.skip_broken": True})
    assert found == roles(log.drop_nulls())
    assert found["country"] == "category"


def test_a_fuller_id_stands_in_for_a_mostly_empty_user(events):
    log = events.with_columns(anonymous_id="user", user=pl.when(ROW % 20 == 0).then("user"))
    assert roles(log)["anonymous_id"] == "user"
    assert "most rows have no user" in reasons(log)["anonymous_id"]
    assert any("--user anonymous_id" in note for note in reclick.inspect(log, user="user")["notes"])
    labelled = log.with_columns(label=ROW % 2)
    assert roles(labelled)["user"] == "user"
    assert any("--user anonymous_id" in note for note in reclick.inspect(labelled)["notes"])


@pytest.mark.parametrize("stated", [{"weight": "label"}, {"ignore": "label"}])
def test_what_is_stated_of_a_column_called_label_wins(events, stated):
    log = events.with_columns(label=ROW % 5 + 1)
    with pytest.raises(InputError, match="pass --weight label or --ignore label"):
        reclick.inspect(log)
    model = reclick.train(log, epochs=1, batch_size=400, **stated)
    assert model.summary["data"]["kind"] == "events"
    assert model.evaluate(log.tail(50), events=log)["rows"] == 100


def test_the_only_other_id_is_the_item(events):
    log = events.select("user", anime_id="item", rating=ROW % 10 + 1)
    assert roles(log)["anime_id"] == "item"
    assert (
        roles(log.select("user", "anime_id", label=pl.col("rating") % 2))["anime_id"] == "category"
    )
