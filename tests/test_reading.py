import gzip
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import prepared

import reclick
from reclick import InputError
from reclick.data import lists, sources, values
from reclick.data.split import VALID

CLEAN = "user,item,label\n1,a,0\n2,b c,1\n"
ROWS = [("1", "a", "0"), ("2", "b c", "1")]


def read(tmp_path, content, name="log.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sources.read(tmp_path / name).frame


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n  \n"),
        "\n\n" + CLEAN.rstrip(),
        CLEAN.replace("item,", '" item ",').replace("b c", '"b c"'),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=range(11),
)
def test_ordinary_spellings_of_a_text_file(tmp_path, content):
    frame = read(tmp_path, content)
    assert (frame.columns, frame.rows()) == (["user", "item", "label"], ROWS)


def test_quotes(tmp_path):
    assert read(tmp_path, 'a,b\n"x,\n""y""",1\n')["a"].to_list() == ['x,\n"y"']
    assert read(tmp_path, 'a,b\n5" nail,1\n6" nail,2\n')["a"].to_list() == ['5" nail', '6" nail']
    assert read(tmp_path, 'a\tb\n"open\t1\nshut\t2\n')["a"].to_list() == ['"open', "shut"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,label\n", "has no rows"),
        (CLEAN + "3,c\n4,d,1\n", "line 4 has 2 fields, but the header has 3"),
        (CLEAN + "3,c,1,9\n", "line 4 has 4 fields"),
        (CLEAN + '3,"c,1\n4,d,1\n', "line 4 opens a quote"),
        ("My export\n" + CLEAN, "remove any title"),
        ("1,2,0\n3,4,1\n", "has no header"),
        ("a,a\n1,2\n", "2 columns called 'a'"),
        ("a,b\n1,caf\xe9\n".encode("latin-1"), "line 2 is not UTF-8"),
        (b"\0\1\2\3", "neither text nor Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or cut short"),
        (b"PAR1 and no more", "damaged or cut short"),
    ],
    ids=range(12),
)
def test_a_broken_file_is_named_with_its_fault(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, content)
    assert "log.csv" in str(caught.value)


def test_folders_and_globs_go_in_natural_order(tmp_path):
    pl.DataFrame({"a": [2**60 + 1], "b": [1]}).write_parquet(tmp_path / "part-10.parquet")
    (tmp_path / "part-2.csv").write_text("B,a\n0,007\n")
    for other in ("_SUCCESS", "README.md", ".part-1.csv"):
        (tmp_path / other).write_text("no data")
    for source in (tmp_path, str(tmp_path / "part-*")):
        table = sources.read(source)
        assert table.frame["a"].to_list() == ["007", str(2**60 + 1)]
        assert table.where(1).endswith("part-10.parquet, row 1")


def test_a_name_that_looks_like_a_glob_is_still_a_name(tmp_path):
    assert read(tmp_path, CLEAN, "log[1].csv").rows() == ROWS


def test_files_that_disagree_about_columns(tmp_path):
    (tmp_path / "1.csv").write_text(CLEAN)
    (tmp_path / "2.csv").write_text("user,label\n1,0\n")
    with pytest.raises(InputError, match=r"2\.csv has no column 'item'"):
        sources.read(tmp_path)


def test_every_container_gives_the_same_model(clicks, tmp_path):
    clicks = clicks.head(1000)
    clicks.write_csv(tmp_path / "log.csv.gz", compression="gzip")
    clicks.select(reversed(clicks.columns)).write_csv(tmp_path / "log.tsv", separator="\t")
    clicks.write_parquet(tmp_path / "log.parquet")
    expected = reclick.train(clicks, epochs=1).predict(clicks)
    halves = [clicks.head(500), clicks.tail(500)]
    for data in (*tmp_path.iterdir(), clicks.lazy(), clicks.to_pandas(), clicks.to_arrow(), halves):
        np.testing.assert_array_equal(reclick.train(data, epochs=1).predict(data), expected)


def test_pandas_frames_with_an_index_and_mixed_objects():
    frame = pd.DataFrame({"user": [1, 2, 3], "item": [7, "7", None]}).set_index("user")
    assert sources.read(frame).frame.rows() == [(1, "7"), (2, "7"), (3, None)]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (pl.Series([7.0, None, float("nan")]), [7, None, None]),
        (pl.Series(["7", " 7.0", "", "null"]), [7, 7, None, None]),
        (pl.Series(["007", "7.0", "12e45678"]), ["007", "7", "12e45678"]),
        (pl.Series([2**63 + 1, 7], dtype=pl.UInt64), [str(2**63 + 1), "7"]),
        (pl.Series([str(2**53 + 1)]), [2**53 + 1]),
        (pl.Series([1.5, 7.0]), ["1.5", "7"]),
        (pl.Series(["7"], dtype=pl.Categorical), [7]),
        (pl.Series([True]), [1]),
        (pl.Series(["TRUE", "NA"]), ["1", "NA"]),
        (pl.Series(["cafe\u0301\xa0x"]), ["caf\xe9 x"]),
    ],
)
def test_ids(raw, expected):
    assert values.as_ids(raw).to_list() == expected


def test_a_float_that_lost_digits_is_no_id():
    with pytest.raises(values.BadValueError, match="too large"):
        values.as_ids(pl.Series([2.0**60]))


@pytest.mark.parametrize(
    "raw",
    [[1, 0], [1, -1], [1.0, 0.0], [True, False], ["Yes", "no"], ["TRUE", "false"], ["+1", "-1"]],
)
def test_labels(raw):
    assert values.as_labels(pl.Series(raw)).to_list() == [1, 0]


@pytest.mark.parametrize(
    "raw", [[0, 1, 2], [0, 1, -1], [0, 1, None], [0.0, 1.0, 0.5], ["0", "1", "x"]]
)
def test_odd_labels(raw):
    with pytest.raises(values.BadValueError) as caught:
        values.as_labels(pl.Series(raw))
    assert caught.value.row == 2


def test_numbers_with_commas():
    assert values.as_numbers(pl.Series(["1,5", "1.234,5", "NA"])).to_list() == [1.5, 1234.5, None]
    assert values.as_numbers(pl.Series(["1,234.5", "7"])).to_list() == [1234.5, 7]
    with pytest.raises(values.BadValueError, match="decimals or thousands"):
        values.as_numbers(pl.Series(["1,234", "7"]))


NOON = 1_706_702_400


@pytest.mark.parametrize(
    "raw",
    [
        *(NOON * scale for scale in (1, 10**3, 10**6, 10**9)),
        float(NOON),
        str(NOON),
        "2024-01-31 12:00:00",
        "2024/1/31 12:00",
        "2024-01-31T12:00:00.000Z",
        "2024-01-31T14:00:00+02:00",
        datetime(2024, 1, 31, 12),
        datetime(2024, 1, 31, 12, tzinfo=UTC),
    ],
)
def test_times(raw):
    assert values.as_times(pl.Series([raw, None])).to_list() == [NOON * 10**6, None]


def test_day_and_month_are_never_guessed():
    for text in ("01/02/2024", "01-02-03"):
        with pytest.raises(values.BadValueError, match="time_format"):
            values.as_times(pl.Series([text]))
    stated = values.as_times(pl.Series(["01/02/2024"]), "%d/%m/%Y")
    assert stated.to_list() == values.as_times(pl.Series([date(2024, 2, 1)])).to_list()


@pytest.mark.parametrize(
    "raw",
    [
        [[1, 2], [], None, [3]],
        ["1^2", "", None, "3"],
        ["1|2", "", None, "3"],
        ["1 2", "", None, "3"],
        ["1,2", "", None, "3"],
        ["[1, 2]", "[]", None, "[3]"],
        ["['1', '2']", "[]", None, '["3"]'],
        ["[1 2]", "[]", None, "[3.0]"],
    ],
)
def test_lists(raw):
    flat, offsets = lists.flatten(lists.as_lists(pl.Series(raw)))
    assert (values.as_ids(flat).to_list(), offsets.tolist()) == ([1, 2, 3], [0, 2, 2, 2, 3])


def test_whole_number_dates_and_mixed_units():
    assert values.as_times(pl.Series([20240131])).to_list() == [(NOON - 43_200) * 10**6]
    assert values.as_times(pl.Series([NOON * 1000, NOON * 1000, NOON])).n_unique() == 1


def test_partition_folders_give_their_column(tmp_path):
    for day in ("2024-01-01", "2024-01-02"):
        (tmp_path / f"date={day}").mkdir()
        (tmp_path / f"date={day}" / "part-0.csv").write_text(CLEAN)
    assert sources.read(tmp_path).frame["date"].to_list() == ["2024-01-01"] * 2 + ["2024-01-02"] * 2


def test_pandas_intervals_are_categories():
    frame = pd.DataFrame({"band": pd.cut([1, 9], [0, 5, 10])})
    assert sources.read(frame).frame["band"].to_list() == ["(0, 5]", "(5, 10]"]


@pytest.mark.parametrize("data", [pd.Series([1, 2]), {"a": [1]}, pl.scan_csv("no such file.csv")])
def test_what_is_no_table(data):
    with pytest.raises(InputError, match="Pass a"):
        sources.read(data)


def test_training_settles_what_a_comma_means():
    train = pl.DataFrame({"label": [0, 1], "price": ["4,079", "1,234.50"]})
    ready = prepared(train, valid=train.head(1))
    assert ready.rows[VALID].frame["price"].to_list() == [4079]
