import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import prepared

import reclick
from reclick import InputError
from reclick.data.store.split import TEST, TRAIN, VALID

PARTS = (TRAIN, VALID, TEST)


@pytest.fixture
def numbered(clicks):
    """Each row can be told by its weight."""
    return clicks.with_columns(weight=pl.int_range(1, pl.len() + 1))


@pytest.mark.parametrize("method", ["time", "last", "random"])
def test_each_row_is_in_exactly_one_part(numbered, method):
    rows = prepared(numbered, {"split.method": method}).rows
    assert sorted(w for part in PARTS for w in rows[part]["weight"]) == list(range(1, 4001))


ROW = st.tuples(
    st.integers(0, 15), st.integers(0, 40), st.none() | st.integers(0, 5), st.booleans()
)
SHARE = st.sampled_from([0, 0.1, 0.25, 0.4])


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(ROW, max_size=80), st.sampled_from(["time", "last", "random"]), SHARE, SHARE)
def test_no_row_and_no_request_is_in_two_parts(drawn, method, valid, test):
    steady = [(user, time, None, user % 2 == 0) for user in range(14) for time in range(0, 45, 5)]
    schema = {"user": int, "time": int, "request_id": int, "label": bool}
    frame = pl.DataFrame(drawn + steady, schema=schema, orient="row")
    frame = frame.with_columns(weight=pl.int_range(pl.len()))
    chosen = {"split.method": method, "split.valid": valid, "split.test": test}
    ready = prepared(frame, chosen | {"columns.group": "request_id"})
    parts = pl.concat(rows.frame.with_columns(part=part) for part, rows in ready.rows.items())
    assert sorted(parts["weight"]) == list(range(len(frame)))
    requests = parts.drop_nulls("request_id").group_by("user", "request_id")
    assert (requests.agg(pl.col("part").n_unique())["part"] == 1).all()
    if ready.split != "at random":
        began = pl.col("time").min().over("user", "request_id")
        moment = pl.when(pl.col("request_id").is_null()).then("time").otherwise(began)
        parts = parts.with_columns(moment=moment, within=pl.col("user") * (method == "last"))
        pairs = parts.join(parts, on="within").filter(pl.col("part") < pl.col("part_right"))
        assert (pairs["moment"] < pairs["moment_right"]).all()


def test_a_time_split_never_cuts_a_moment(clicks):
    daily = clicks.with_columns(pl.col("timestamp") // 86400).sample(
        fraction=1, shuffle=True, seed=0
    )
    train, valid, test = (prepared(daily).rows[part].times for part in PARTS)
    assert train.max() < valid.min() <= valid.max() < test.min()
    assert len(train) / len(daily) == pytest.approx(0.8, abs=0.03)


def test_the_last_split_holds_out_each_users_last_two_moments():
    frame = pl.DataFrame(
        [(user, item, time) for user in range(12) for item, time in enumerate([1, 2, 3, 4, 4])]
        + [(99, 0, 1), (99, 1, 9)],
        schema=["user", "item", "time"],
        orient="row",
    ).with_columns(pl.col("item") + pl.col("user"))
    rows = prepared(frame, {"split.method": "last"}).rows
    assert [sorted(set(rows[part].times // 10**6)) for part in PARTS] == [[1, 2, 9], [3], [4]]
    assert len(rows[TEST]) == 24


def test_a_random_split_is_stratified_and_follows_its_own_seed(numbered):
    untimed = numbered.drop("timestamp")
    first, second = (prepared(untimed, {"seed": seed}).rows for seed in (1, 2))
    assert first[TEST]["weight"].equals(second[TEST]["weight"])
    assert not first[TEST]["weight"].equals(
        prepared(untimed, {"split.seed": 1}).rows[TEST]["weight"]
    )
    assert first[TEST].positive.sum() == pytest.approx(numbered["label"].sum() / 10, abs=1)


def test_a_request_stays_in_one_part(clicks):
    frame = clicks.drop("timestamp", "user").with_columns(request_id=pl.int_range(pl.len()) // 4)
    rows = prepared(frame).rows
    assert sum(rows[part]["group"].n_unique() for part in PARTS) == 1000


def test_a_time_split_with_one_class_falls_back_and_says_so(clicks):
    ready = prepared(clicks.with_columns(pl.col("label") * (pl.int_range(pl.len()) < 3000)))
    assert ready.split == "at random"
    assert "by time would leave validation rows of one class" in ready.notices.warnings[0]


def test_given_files(clicks):
    head, tail = clicks.head(3000), clicks.tail(1000)
    assert {p: len(r) for p, r in prepared(head, valid=tail).rows.items()} == {
        TRAIN: 3000,
        VALID: 1000,
    }
    sizes = {part: len(rows) for part, rows in prepared(head, test=tail).rows.items()}
    assert sizes == {TRAIN: 2700, VALID: 300, TEST: 1000}


def test_too_few_rows_get_one_pass_and_a_warning(clicks):
    with pytest.warns(reclick.ReclickWarning) as caught:
        model = reclick.train(clicks.head(30))
    assert "too few rows to validate" in str(caught[0].message)
    assert (len(model.summary["passes"]), model.summary["valid"]) == (1, None)
    assert np.isfinite(model.predict(clicks)).all()


def test_a_split_that_needs_a_time(clicks):
    with pytest.raises(InputError, match="--time"):
        prepared(clicks.drop("timestamp"), {"split.method": "time"})


def test_test_rows_that_are_training_rows_too(clicks):
    assert "100% of the rows" in prepared(clicks, test=clicks.head(500)).notices.warnings[0]
    few_values = clicks.select("device", "label")
    assert not prepared(few_values.head(3000), test=few_values.tail(1000)).notices.warnings


def test_a_training_share_keeps_whole_requests_and_the_held_out_rows(numbered):
    frame = numbered.drop("user").with_columns(request_id=pl.int_range(pl.len()) // 4)
    whole, half, tenth = (prepared(frame, {"split.train_share": s}).rows for s in (1, 0.5, 0.1))
    assert len(half[TRAIN]) == pytest.approx(len(whole[TRAIN]) / 2, abs=8)
    assert set(half[TRAIN]["group"].value_counts()["count"]) == {4}
    assert set(tenth[TRAIN]["weight"]) < set(half[TRAIN]["weight"]) < set(whole[TRAIN]["weight"])
    assert all(half[part]["weight"].equals(whole[part]["weight"]) for part in (VALID, TEST))
