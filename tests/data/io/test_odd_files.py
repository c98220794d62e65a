"""Files that could be misread without a word, and reading a later file another way."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import roles

import reclick
from reclick import InputError
from reclick.data.io import sources
from reclick.data.parse import times
from reclick.data.parse.cells import BadValueError
from reclick.data.schema.notices import Notices

NOON = 1_706_702_400


def read(tmp_path, text, name="log.csv", notices=None):
    (tmp_path / name).write_text(text)
    return sources.read(tmp_path / name, notices=notices).frame


@pytest.mark.parametrize("separator", [",", "\t"])
def test_two_stray_quotes_swallow_no_rows(tmp_path, separator):
    sizes = ["s", '"a', "m", "l", '15"', "s"]
    lines = ["user,size,label", *(f"{at},{size},{at % 2}" for at, size in enumerate(sizes))]
    assert (
        read(tmp_path, "\n".join(lines).replace(",", separator) + "\n")["size"].to_list() == sizes
    )


def test_a_quoted_value_may_still_run_over_lines(tmp_path):
    frame = read(tmp_path, 'user,text,label\n1,"one,\ntwo",0\n2,b,1\n')
    assert frame["text"].to_list() == ["one,\ntwo", "b"]


def test_a_title_as_wide_as_the_table(tmp_path):
    frame = read(tmp_path, "Report, item, date, 2024\nuser,item,date,label\n1,2,2024-01-01,0\n")
    assert frame.columns == ["user", "item", "date", "label"]


def test_text_without_a_header_loses_no_rows(tmp_path):
    with pytest.raises(InputError, match=r"no header.*read\.names"):
        read(tmp_path, "de,phone,yes\nfr,phone,no\nde,tablet,yes\nde,phone,yes\n")


def test_a_last_label_that_is_cut_short(tmp_path):
    notices, rows = Notices(), "".join(f"{at},{at % 2 == 0}\n" for at in range(30))
    assert len(read(tmp_path, f"user,label\n{rows}7,Tr", notices=notices)) == 30
    assert "line 32 is the last and is cut short" in notices.warnings[0]


def test_a_folder_names_the_files_that_it_passes_over(tmp_path):
    read(tmp_path, "user,label\n1,0\n", "a.csv"), read(tmp_path, "user,label\n2,1\n", "b.txt")
    assert len(sources.read(tmp_path, notices=(notices := Notices()))) == 1
    assert "b.txt" in notices.notes[0]


def test_citeulike_libraries_of_one_size(tmp_path):
    assert read(tmp_path, "2 5 6\n2 7 8\n", "users.dat")["item"].to_list() == list("5678")


def test_recbole_columns_that_differ_in_their_type_alone(tmp_path):
    with pytest.raises(InputError, match="2 columns called 'a'"):
        read(tmp_path, "a:token\ta:float\n1\t2\n", "log.inter")


@pytest.mark.parametrize(
    "text",
    ["20240131 12:00", "2024-01-31 12", "31.01.2024 12 PM", "31/Jan/2024:13:00:00 +0100"],
)
def test_more_spellings_of_a_time(text):
    assert times.as_times(pl.Series([text])).to_list() == [NOON * 10**6]


def test_a_row_reads_alike_whatever_its_neighbours():
    with pytest.raises(BadValueError, match="01/02/2024"):
        times.as_times(pl.Series(["13/01/2024", "01/02/2024"]))


def test_a_short_year_that_may_come_first():
    with pytest.raises(BadValueError, match="first or last"):
        times.settle_format(pl.Series(["24-01-05", "24-02-05", "23-12-05"]))


def test_the_rows_own_time_is_found(clicks):
    log = clicks.rename({"timestamp": "event_ts"}).with_columns(
        click_time=pl.when(pl.col("label") == 1).then("event_ts"),
        date=pl.from_epoch("event_ts").dt.date(),
        clock=pl.from_epoch("event_ts").dt.to_string("%H:%M:%S"),
    )
    found = roles(log.select("click_time", pl.exclude("click_time")))
    assert (found["event_ts"], found["date"], found["clock"]) == ("time", "ignored", "ignored")


def test_row_numbers_in_any_order_and_under_any_name(clicks):
    numbers = np.random.default_rng(0).permutation(len(clicks))
    assert roles(clicks.with_columns(n=numbers))["n"] == "ignored"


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


def test_predict_says_that_it_left_out_a_repeated_header(model, clicks, tmp_path):
    text = clicks.head(3).write_csv()
    Path(tmp_path / "twice.csv").write_text(text + text)
    with pytest.warns(reclick.ReclickWarning, match="repeated headers"):
        assert len(model.predict(tmp_path / "twice.csv")) == 6


def test_a_row_of_totals_is_named(tmp_path):
    read(tmp_path, "user,item,rating\n1,2,3\nTotal,,3\n", notices=(notices := Notices()))
    assert "line 3 is read as a row, but may hold totals" in notices.warnings[0]


@pytest.mark.parametrize(("quote", "end"), [("", "\n"), ('"', "\n"), ("", "\t\n")])
def test_a_layout_is_known_though_untidy_and_with_a_bad_first_value(tmp_path, quote, end):
    rows = [[n or "n/a", n, 4, NOON] for n in range(20)]
    text = "".join("\t".join(f"{quote}{cell}{quote}" for cell in row) + end for row in rows)
    assert read(tmp_path, text)["movieId"].to_list() == list(map(str, range(20)))


def test_recbole_types_in_capitals_beside_a_column_without_one(tmp_path):
    frame = read(tmp_path, "USER_ID:TOKEN\titem_id:token\tnote\n1\t2\tx\n", "log.inter")
    assert frame.columns == ["USER_ID", "item_id", "note"]


def test_an_unknown_layout_asks_for_the_names(tmp_path):
    (tmp_path / "log").write_text("1,2,7\n2,3,8\n3,4,9\n")
    with pytest.raises(InputError, match=r"no header.*3 columns.*read\.names"):
        roles(tmp_path / "log")
