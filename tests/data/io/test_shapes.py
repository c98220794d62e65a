"""Other ways to write the same rows."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import FEW_STEPS, events_with_taste, prepared, roles, sample

import reclick
from reclick import InputError, ReclickWarning
from reclick.data import sources


@pytest.fixture(scope="module")
def sessions():
    events = events_with_taste(2000).sort("user", "time")
    return events, events.group_by("user", maintain_order=True).agg(
        events=pl.struct("item", "time")
    )


@pytest.mark.parametrize("container", ["jsonl", "parquet", "csv"])
def test_lists_of_records_unpack_to_rows(sessions, container, tmp_path):
    events, nested = sessions
    path = tmp_path / f"log.{container}"
    if container == "csv":
        nested.with_columns(
            events=pl.Series(map(json.dumps, nested["events"].to_list()))
        ).write_csv(path)
    else:
        (nested.write_ndjson if container == "jsonl" else nested.write_parquet)(path)
    model = reclick.train(path, epochs=1, **FEW_STEPS)
    rows = events.rename({"item": "events.item", "time": "events.time"})
    np.testing.assert_array_equal(model.predict(path), model.predict(rows))
    event = nested["events"][0][0] | {"time": 5000}
    ranked = model.rank({"user": 3}, [event["item"]], events=[event])["score"]
    later = model.predict(
        [{"user": 3, "events.item": event["item"]}], events=[{"user": 3, "events": [event]}]
    )
    np.testing.assert_allclose(ranked, later, atol=1e-6)
    assert prepared(path).whole["item"].to_list() == events["item"].to_list()


def test_a_named_field_unpacks_and_a_history_does_not(sessions):
    events, nested = sessions
    odd = events.group_by(session="user").agg(steps=pl.struct(what="item", at="time"))
    assert roles(odd, {"item": "steps.what"})["session"] == "user"
    labelled = nested.with_columns(label=pl.col("user") % 2, device=pl.col("user") % 3)
    assert roles(labelled)["events"] == "ignored"


def test_a_list_of_something_else_names_its_line(tmp_path):
    lines = ['{"user": 1, "events": [{"item": 1}]}'] * 1200 + ['{"user": 1, "events": [4]}']
    (tmp_path / "log.jsonl").write_text("\n".join(lines) + "\n")
    with pytest.raises(InputError, match="line 1201: column 'events'"):
        prepared(tmp_path / "log.jsonl")


def test_vowpal_wabbit_gives_the_model_of_the_same_csv(clicks, tmp_path):
    rows = clicks.select("label", "user", "item", "device", "price")
    line = "{} |user {} |item {} |context device={} price:{}\n"
    text = "".join(line.format(2 * row[0] - 1, *row[1:]) for row in rows.rows())
    (tmp_path / "log.vw").write_text(text)
    (tmp_path / "new.vw").write_text("".join(e.partition(" ")[2] for e in text.splitlines(True)))
    ours, theirs = (reclick.train(e, epochs=1, **FEW_STEPS) for e in (tmp_path / "log.vw", rows))
    for given in (tmp_path / "log.vw", tmp_path / "new.vw", rows):
        np.testing.assert_array_equal(ours.predict(given), theirs.predict(rows))
    (tmp_path / "odd.vw").write_text("|user 1 |item 2 |context device=phone price:3 |more x\n")
    with pytest.warns(ReclickWarning, match=r"features of \|more"):
        ours.predict(tmp_path / "odd.vw")


def test_every_part_of_a_vowpal_wabbit_line(tmp_path):
    lines = ["1 2.5 'first|w a b:1 |x:2 n:0.5 |y n:3", "-1 second|w c |x n:2", "-1 |w a | loose"]
    (tmp_path / "log").write_text("\n".join(lines) + "\n")
    assert sample(tmp_path / "log").frame.to_dict(as_series=False) == {
        "label": ["1", "-1", "-1"],
        "importance": ["2.5", "1", "1"],
        "tag": ["first", "second", None],
        "default": [None, None, "loose"],
        "w.features": ["a b", "c", "a"],
        "x.n": ["0.5", "2", None],
        "y.n": ["3", None, None],
    }


@pytest.mark.parametrize("lines", ["1 | 7 | 3\n0 | 8 | 4\n", "label|a b|c\n1|x y|z\n0|u v|w\n"])
def test_a_table_with_pipes_is_not_vowpal_wabbit(lines, tmp_path):
    (tmp_path / "log").write_text(lines)
    assert sample(tmp_path / "log").format in ("csv", "headerless")


def test_quotes_may_be_escaped_with_backslashes(tmp_path):
    cells = [r'"The \"Blue\"; Red"', r'"12\" disc"', r'"ends \"so\""', r'"C:\dir\"', '"a ""b"""']
    cells += ['"two \\" of\nlines"']
    (tmp_path / "t.csv").write_text("id;title;n\n" + "".join(f'"1";{e};2\n' for e in cells))
    assert sample(tmp_path / "t.csv").frame["title"].to_list() == [
        *('The "Blue"; Red', '12" disc', 'ends "so"', "C:\\dir\\", 'a "b"', 'two " of\nlines')
    ]


@pytest.mark.parametrize("mark", [" ", "|", ";"])
def test_recbole_sequences_show_their_separator(mark, tmp_path):
    lines = "".join(f"{at % 2},a{at % 3}{mark}b{at % 2}\n" for at in range(60))
    (tmp_path / "log.inter").write_text("label:float,tags:token_seq\n" + lines)
    assert reclick.inspect(tmp_path / "log.inter")["columns"][1]["ids"] == 5


def test_bytes_and_exponents_are_the_same_ids(model, clicks):
    as_bytes = clicks.with_columns(pl.col(pl.String).cast(pl.Binary))
    as_floats = clicks.with_columns(item=pl.Series([f"{item:e}" for item in clicks["item"]]))
    for rows in (as_bytes, as_floats):
        np.testing.assert_array_equal(model.predict(rows), model.predict(clicks))
        assert reclick.inspect(rows) == reclick.inspect(clicks)


def test_bytes_that_spell_no_text_stay_apart():
    ids = [b"\xff\x01", b"\xed\xa0\x80", b"\x00a", "é€😀".encode(), b"a"]
    log = pl.DataFrame({"label": [0, 1] * 5, "item": ids * 2})
    assert prepared(log).whole["item"][:5].to_list() == ["ff01", "eda080", "0061", "é€😀", "a"]


def test_a_time_may_have_any_offset(tmp_path):
    frame = pd.DataFrame({"time": pd.to_datetime(["2024-01-01T10:00:00+05:30"]), "item": [1]})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_feather(tmp_path / "t.arrow")
    given = [frame, pa.Table.from_pandas(frame), frame.to_dict("records"), *tmp_path.iterdir()]
    for source in given:
        assert sources.read(source).frame["time"][0] == datetime(2024, 1, 1, 4, 30, tzinfo=UTC)


def test_predict_takes_dicts(model, clicks):
    rows = clicks.head(20).to_dicts()
    rows[1] |= {"item": str(rows[1]["item"]), "user": np.int64(rows[1]["user"])}
    rows[2] |= {"item": float(rows[2]["item"])}
    np.testing.assert_array_equal(model.predict(rows), model.predict(clicks.head(20)))
    assert model.predict([]).shape == (0,)
    with pytest.raises(InputError, match="Row 2 of the list is a str"):
        model.predict([rows[0], "item"])


def test_a_duckdb_query_is_a_frame(model, clicks):
    duckdb = pytest.importorskip("duckdb")
    rows = duckdb.connect().sql("select * from clicks")
    np.testing.assert_array_equal(model.predict(rows), model.predict(clicks))
