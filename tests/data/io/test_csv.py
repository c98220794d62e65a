"""Quotes, titles, headers and cut lines: CSV that could be misread without a word."""

from pathlib import Path

import pytest

import reclick
from reclick import InputError
from reclick.data.io import sources
from reclick.data.io.settings import ReadSettings
from reclick.data.schema.notices import Notices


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


def test_a_row_of_totals_is_named(tmp_path):
    read(tmp_path, "user,item,rating\n1,2,3\nTotal,,3\n", notices=(notices := Notices()))
    assert "line 3 is read as a row, but may hold totals" in notices.warnings[0]


def test_predict_says_that_it_left_out_a_repeated_header(model, clicks, tmp_path):
    text = clicks.head(3).write_csv()
    Path(tmp_path / "twice.csv").write_text(text + text)
    with pytest.warns(reclick.ReclickWarning, match="repeated headers"):
        assert len(model.predict(tmp_path / "twice.csv")) == 6


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ('"1","He said "hi" to me","0"', ("1", '"He said "hi" to me"', "0")),
        ('"1,5","5" nail,0', ("1,5", '"5" nail', "0")),
        ('1, "a,b" ,0', ("1", " a,b ", "0")),
        ('1,"",0', ("1", None, "0")),
        ("1,a\r,0", ("1", "a", "0")),
    ],
)
def test_a_line_that_is_not_strict_csv(tmp_path, line, row):
    frame = read(tmp_path, f"user,text,label\n{line}\n2,b,1\n")
    assert frame.rows() == [row, ("2", "b", "1")]


@pytest.mark.parametrize("width", [3, 400, 401])
def test_quoted_rows_of_any_width_are_counted_outside_their_quotes(tmp_path, width):
    whole, short = ('"a,""b"' + ',"1"' * (count - 1) for count in (width, width - 1))
    header = ",".join(f"c{at}" for at in range(width))
    (tmp_path / "log").write_text("\n".join([header, whole, whole, short, whole, ""]))
    chunk = sources.read(tmp_path / "log", ReadSettings(skip_broken=True))
    assert chunk.lines.tolist() == [2, 3, 5]
    assert chunk.frame.unique().rows() == [('a,"b', *"1" * (width - 1))]
