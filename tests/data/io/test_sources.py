"""What only a whole source shows, archives, and files that are parsed once."""

import gzip
import json
import zipfile
from datetime import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import prepared, roles

import reclick
from reclick import InputError, ReclickWarning, arrays
from reclick.data.io import sources
from reclick.data.io.readers.text import TextReader
from reclick.data.io.settings import ReadSettings
from reclick.data.parse.typed import read_rows
from reclick.data.schema.notices import Notices

LABELS = pl.DataFrame({"label": [0, 1] * 10, "a": list("xy") * 10, "price": [0.5, 2] * 10})


def typed(ready, frame, notices=None, **settings):
    schema = ready.pipeline.schema
    tables = sources.chunks(frame, ReadSettings(**settings), notices, schema=schema)
    rows = [read_rows(table, schema, labelled=True) for table in tables]
    return pl.concat(each.frame.with_columns(label=each.labels) for each in rows)


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_negatives_are_0_or_else_minus_1_however_the_source_is_cut(chunk_rows):
    ready, later = prepared(LABELS), LABELS.head(4)
    signed = typed(
        ready, later.with_columns(label=pl.Series([-1, 1, -1, 1])), chunk_rows=chunk_rows
    )
    assert signed["label"].to_list() == [0, 1, 0, 1]
    mixed = later.with_columns(label=pl.Series([-1, 1, 0, 0]))
    with pytest.raises(InputError, match="row 3: column 'label' holds '0', but earlier negatives"):
        typed(ready, mixed, chunk_rows=chunk_rows)
    assert len(typed(ready, mixed, chunk_rows=chunk_rows, skip_broken=True)) == 3
    with pytest.raises(InputError, match="row 21: column 'label' holds '-1'"):
        prepared(pl.concat([LABELS, mixed]), {"read.chunk_rows": chunk_rows})


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_a_comma_that_training_never_saw_is_read_by_its_own_row(chunk_rows):
    ready = prepared(LABELS)

    def prices(*text, **settings):
        rows = LABELS.head(len(text)).with_columns(price=pl.Series(text))
        return typed(ready, rows, chunk_rows=chunk_rows, **settings)["price"].to_list()

    assert prices("2,5", "1,234.5", "1.234.567") == [2.5, 1234.5, 1234567]
    with pytest.raises(InputError, match=r"row 2: .*'1,234'.*read\.decimal"):
        prices("2,5", "1,234")
    assert prices("1,234", "1.234", decimal="comma") == [1.234, 1234]
    assert prices("1,234", "1.234", decimal="point") == [1234, 1.234]


@pytest.mark.parametrize(
    ("trained", "later", "warns"),
    [
        ("0.5", ["2,5", "1.200"], True),
        ("0.5", ["2.5", "1.200"], False),
        ("0,5", ["2.5", "1,200"], True),
        ("0,5", ["2,5", "1,200"], False),
        ("1,200.5", ["2,5", "1,200"], True),
    ],
)
def test_a_later_file_with_the_other_decimal_mark_gets_a_warning(trained, later, warns):
    ready, notices = prepared(LABELS.with_columns(price=pl.Series([trained, "2"] * 10))), Notices()
    typed(ready, LABELS.head(2).with_columns(price=pl.Series(later)), notices)
    assert any("read.decimal" in warning for warning in notices.warnings) == warns


def test_a_stated_decimal_mark_settles_training():
    doubtful = LABELS.with_columns(price=pl.Series(["1,234", "2"] * 10))
    with pytest.raises(InputError, match=r"read\.decimal"):
        prepared(doubtful)
    assert prepared(doubtful, {"read.decimal": "comma"}).whole.frame["price"][0] == 1.234


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
def test_short_empty_rows_and_a_cut_last_line_are_scored(model, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("user,item,device\n1,1,phone\n,\n\n,,\n,,,,\n2,2,phone\n3,")
    scores = model.predict(path)
    assert len(scores) == 6
    assert scores[[1, 3, 5]] == pytest.approx(scores[2])
    assert scores[4] != pytest.approx(scores[2])
    assert len(sources.read(path, notices=(notices := Notices()))) == 2
    assert "empty rows are left out: 3" in notices.notes[0]


def test_a_skipped_row_keeps_its_place_among_those_of_its_line(tmp_path):
    path = tmp_path / "behaviors.tsv"
    rows = [f"{n}\tU{n % 3}\t11/13/2019 {1 + n % 9}:00:00 AM\tN1\tN{n}-1 N2-0\n" for n in range(30)]
    path.write_text("".join(rows))
    schema = prepared(path).pipeline.schema
    path.write_text("".join([rows[3], rows[4].replace("11/13", "13/13"), rows[5]]))
    (table,) = sources.chunks(path, ReadSettings(skip_broken=True), schema=schema, to_score=True)
    assert table.frame["news_id"].to_list() == ["N3", "N2", None, None, "N5", "N2"]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def archive(files):
        with zipfile.ZipFile("data.zip", "w") as file:
            for name, text in files.items():
                file.writestr(name, text)

    return archive


def test_a_log_and_its_table_are_named_inside_an_archive(archive, clicks):
    items = clicks.select("item", shelf=pl.col("item") % 3).unique()
    archive({"all/log.csv": clicks.write_csv(), "/all/items.csv": items.write_csv()})
    assert roles("data.zip/all/log.csv", join="data.zip/*/it*")["shelf"] == "category"
    assert sources.files("data.zip/all/log.csv") == [Path("data.zip")]
    with pytest.raises(InputError, match=r"data\.zip.all.log\.csv has.*--join"):
        sources.read("data.zip")
    with pytest.raises(InputError, match=r"Did you mean 'data\.zip.*log\.csv'"):
        sources.read("data.zip/log.csv")


def test_a_formats_own_tables_are_found_in_an_archive(archive):
    log = "".join(f"{n % 7}\t{n % 11}\n" for n in range(30))
    items = "".join(f"{n}\tkind{n % 2}\n" for n in range(11))
    archive(
        {
            "shop/shop.inter": f"user_id:token\titem_id:token\n{log}",
            "shop/shop.item": f"item_id:token\tkind:token\n{items}",
            "../outside.csv": "a\n1\n",
        }
    )
    assert roles("data.zip") == {"user_id": "user", "item_id": "item", "kind": "category"}


@pytest.mark.parametrize(
    ("date", "clock", "form"),
    [
        ("date", "time", "%H:%M:%S"),
        ("order_date", "Order Time", "%I:%M:%S %p"),
        ("day", "time", None),
        ("date", "time", "1899-12-31 %H:%M:%S"),
    ],
)
def test_a_date_and_a_clock_give_one_time(clicks, date, clock, form):
    log, moments = clicks.head(600), pl.from_epoch("timestamp")
    of_day = moments.dt.to_string(form) if form else moments.dt.time()
    apart = log.with_columns(of_day.alias(clock), moments.dt.to_string("%Y-%m-%d").alias(date))
    ready = prepared(apart.drop("timestamp"))
    np.testing.assert_array_equal(ready.whole.times, log["timestamp"].cast(pl.Int64) * 10**6)
    typed(ready, apart.drop(clock), notices := Notices())
    assert "midnight" in notices.warnings[0]


def test_a_clock_of_another_name_is_added_only_if_stated():
    log = LABELS.with_columns(date=pl.lit("2024-01-31"), watch_time=time(3, 45))
    stated = prepared(log, {"columns.clock": "watch_time"}).whole.times
    assert set(stated - prepared(log).whole.times) == {225 * 60 * 10**6}


def test_text_is_parsed_once_and_its_notices_are_given_once(tmp_path, clicks, monkeypatch):
    lines = [json.dumps(row) for row in clicks.head(300).rows(named=True)]
    (path := tmp_path / "log").write_bytes(gzip.compress("\n".join([*lines, "{}", "{"]).encode()))
    reads, lines_of = [], TextReader.lines
    monkeypatch.setattr(TextReader, "lines", lambda self: reads.append(1) or lines_of(self))
    monkeypatch.setattr(arrays, "MOST_BYTES_IN_MEMORY", 100)
    ready = prepared(path)
    assert (len(reads), len(ready.notices.warnings)) == (1, 1)
    assert f"{path}: empty rows are left out: 1." in ready.notices.notes
    assert ready.whole.frame.equals(prepared(clicks.head(300)).whole.frame)


def test_validation_rows_with_few_positives_get_a_note(clicks):
    assert not prepared(clicks).notices.notes
    valid = clicks.filter(label=0).vstack(clicks.filter(label=1).head(2))
    assert (
        "Only 2 of the validation rows are positive"
        in prepared(clicks, valid=valid).notices.notes[0]
    )


def test_a_report_reads_rows_as_evaluate_does(run, model, clicks):
    model.save("model")
    Path("log.csv").write_text(clicks.head(200).write_csv() + "1,2\n")
    assert run("report", "model", "log.csv").status == 2
    with pytest.warns(ReclickWarning, match="1 broken row"):
        reclick.report(model, "log.csv", settings={"read.skip_broken": True})
    assert "no format 'xml'" in run("report", "model", "log.csv", "--format", "xml").err


def test_a_later_file_can_be_read_another_way(run, clicks):
    clicks[:1000].drop("timestamp").write_csv("log.csv")
    run("train", "log.csv", "--out", "model", "--epochs", 1, "--batch-size", 500)
    later = clicks[1000:1300].drop("timestamp").cast({"price": pl.String})
    later.with_columns(later["price"].scatter(1, "dear")).write_csv("later.csv")
    skipping = ["later.csv", "--set", "read.skip_broken=true"]
    for command in ("predict", "evaluate", "update"):
        assert run(command, "model", "later.csv").status == 2
        assert run(command, "model", *skipping).status == 0
    assert run("predict", "model", "later.csv").status == 2
    carried = run("predict", "model", *skipping, "--carry", "user", "--json").json["carried"]
    assert carried["user"] == later["user"].cast(pl.String).to_list()
    assert "cannot change seed" in run("predict", "model", "log.csv", "--set", "seed=1").err
