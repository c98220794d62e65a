import bz2
import gzip
import io
import lzma
import warnings
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from logs import FEW_STEPS, prepared, sample

import reclick
from reclick import InputError
from reclick.data.io import files, schema_sample, sources
from reclick.data.io.settings import ReadSettings
from reclick.data.parse import times, values
from reclick.data.schema.notices import Notices

CLEAN = "user,item,label\n1,a,0\n2,b c,1\n"


ROWS = [("1", "a", "0"), ("2", "b c", "1")]


def read(tmp_path, content, name="log.csv", notices=None, **settings):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sources.read(tmp_path / name, ReadSettings(**settings), notices).frame


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return buffer.getvalue()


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
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
        files.zstd.compress(CLEAN.encode()),
        zipped(**{"log.csv": CLEAN, "README.txt": "Words", "__MACOSX/log.csv": ""}),
        "My export\nMade on, 2024-01-31\n\n" + CLEAN,
        "My export,,\n,,\n" + CLEAN + ",,\n",
        "Report,2024-01-31,12\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n2", "\nuser,item,label\n2"),
        '{"user": 1, "item": "a", "label": 0}\n\n{"label": 1, "item": "b c", "user": "2"}',
        workbook(
            Notes=[["Hi"]], Log=[["Title"], [], CLEAN.split()[0].split(","), [1, "a", 0], ROWS[1]]
        ),
    ],
    ids=range(22),
)
def test_ordinary_spellings_of_a_text_file(tmp_path, content):
    frame = read(tmp_path, content)
    text = frame.select(
        values.as_ids(column).cast(pl.String).alias(column.name) for column in frame
    )
    assert (text.columns, text.rows()) == (["user", "item", "label"], ROWS)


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
        ('[{"a": 1},\n{"a": 2}]', "not JSON Lines"),
        ('{"a": 1}\n{"a": \n{"a": 2}\n', "line 2 is no JSON record"),
        ("a,a\n1,2\n", "2 columns called 'a'"),
        (files.zstd.compress(CLEAN.encode())[:-3], "damaged or cut short"),
        (b"\0\1\2\3", "neither text nor a known format"),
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
    expected = reclick.train(clicks, epochs=1, **FEW_STEPS).predict(clicks)
    halves = [clicks.head(500), clicks.tail(500)]
    for data in (*tmp_path.iterdir(), clicks.lazy(), clicks.to_pandas(), clicks.to_arrow(), halves):
        np.testing.assert_array_equal(
            reclick.train(data, epochs=1, **FEW_STEPS).predict(data), expected
        )


@pytest.mark.parametrize("timed", [True, False])
def test_the_spelling_of_headers_does_not_change_the_model(clicks, timed):
    random = np.random.default_rng(0)
    clicks = clicks.head(1000).drop([] if timed else ["timestamp"])
    clicks = clicks.with_columns(look=random.random((1000, 2)), style=random.random((1000, 3)))
    expected = reclick.train(clicks, epochs=1, **FEW_STEPS).predict(clicks)
    for names in (["user", "style"], ["item", "look"]):
        respelt = clicks.rename({name: f"{name.title()} " for name in names})
        scores = reclick.train(respelt, epochs=1, **FEW_STEPS).predict(respelt)
        np.testing.assert_array_equal(scores, expected)


def test_pandas_frames_with_an_index_and_mixed_objects():
    frame = pd.DataFrame({"user": [1, 2, 3], "item": [7, "7", None]}).set_index("user")
    assert sources.read(frame).frame.rows() == [(1, "7"), (2, "7"), (3, None)]


NOON = 1_706_702_400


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


def test_a_legacy_encoding_is_read_with_a_warning_or_as_stated(tmp_path):
    notices = Notices()
    assert read(tmp_path, "a,b\n1,café €\n".encode("cp1252"), notices=notices)["b"][0] == "café €"
    assert "read.encoding" in notices.warnings[0]
    for encoding in ("gb18030", "utf-8"):
        assert (
            read(tmp_path, "a,b\n1,江西\n".encode(encoding), encoding="gb18030")["b"][0] == "江西"
        )


def test_a_file_without_a_header(tmp_path, clicks):
    assert read(tmp_path, "1,a,0\n2,b,1\n").columns == ["column_1", "column_2", "column_3"]
    frame = clicks.select("label", "user", "item", "device").head(500)
    frame.write_csv(tmp_path / "log", include_header=False)
    frame.drop("label").write_csv(tmp_path / "new", include_header=False)
    model = reclick.train(
        tmp_path / "log", epochs=1, settings={"read.names": frame.columns}, **FEW_STEPS
    )
    np.testing.assert_array_equal(model.predict(tmp_path / "new"), model.predict(frame))


@pytest.mark.parametrize("end", ["9,z", '9,"z', "9,z,", "9,z,17000"])
def test_a_cut_last_line_is_skipped_with_a_warning(tmp_path, end):
    notices, text = Notices(), "user,item,time\n" + "1,a,1700000000\n" * 30
    assert read(tmp_path, text + end, notices=notices).height == 30
    assert "line 32 is the last and is cut short" in notices.warnings[0]


def test_bad_values_are_errors_with_their_line_or_are_skipped_and_counted(tmp_path, clicks):
    text = clicks.head(400).cast(pl.String)
    text[100, "label"], text[200, "price"], text[300, "timestamp"] = "2", "free", None
    text.write_csv(tmp_path / "log.csv")
    with pytest.raises(InputError, match="line 102: column 'label'"):
        prepared(tmp_path / "log.csv")
    with pytest.warns(reclick.ReclickWarning, match="3 broken rows are skipped"):
        model = reclick.train(
            tmp_path / "log.csv", epochs=1, settings={"read.skip_broken": True}, **FEW_STEPS
        )
    clean = clicks.head(400).filter(~pl.int_range(400).is_in([100, 200, 300]))
    expected = reclick.train(clean, epochs=1, **FEW_STEPS).predict(clicks.head(400))
    with warnings.catch_warnings(action="ignore"):
        scores = model.predict(tmp_path / "log.csv")
    np.testing.assert_allclose(np.delete(scores, [200, 300]), np.delete(expected, [200, 300]), 1e-5)


def test_a_number_that_turns_to_text_beyond_the_sample(tmp_path, clicks, monkeypatch):
    monkeypatch.setattr(schema_sample, "MOST_ROWS", 1000)
    clicks.with_columns(clicks["price"].cast(pl.String).scatter(3998, "free")).write_csv(
        tmp_path / "a"
    )
    assert "free" not in sample(tmp_path / "a").frame["price"]
    with pytest.raises(InputError, match="line 4000: column 'price' holds 'free'"):
        prepared(tmp_path / "a")


def test_arrow_files_and_streams_come_in_chunks(tmp_path):
    frame = pl.DataFrame(
        {"a": range(2500), "b": pl.Series(["x", "y"] * 1250, dtype=pl.Categorical)}
    )
    frame.write_ipc(tmp_path / "file", compression="zstd")
    with pa.ipc.new_stream(tmp_path / "stream", frame.to_arrow().schema) as writer:
        writer.write_table(frame.to_arrow(), max_chunksize=300)
    (tmp_path / "packed").write_bytes(gzip.compress((tmp_path / "file").read_bytes()))
    for path in tmp_path.iterdir():
        chunks = list(sources.chunks([path, path], ReadSettings(chunk_rows=700)))
        assert max(map(len, chunks)) == 700
        assert [row for chunk in chunks for row in chunk.frame.rows()] == frame.rows() * 2
        assert (chunks[-1].files[-1], chunks[-1].lines[-1]) == (1, 2500)


def test_a_workbook_keeps_its_digits_and_dates(tmp_path):
    rows = [["id", "share", "time"], [123456789012345, 1.5e-11, datetime(2024, 1, 31, 12)]]
    frame = read(tmp_path, workbook(Long=[["a"], [1], [2]], Log=rows), sheet="Log")
    assert values.as_ids(frame["id"])[0] == 123456789012345
    assert (values.as_numbers(frame["share"])[0], times.as_times(frame["time"])[0]) == (
        1.5e-11,
        NOON * 10**6,
    )


def test_json_records_are_flattened_and_may_leave_keys_out(tmp_path):
    text = (
        '{"user": {"id": 18446744073709551617}, "x": NaN}\n'
        + '{"x": 1.5}\n' * 300
        + '{"y": [1, 2]}'
    )
    frame = read(tmp_path, text)
    assert frame.columns == ["user.id", "x", "y"]
    assert (frame.row(0), frame.row(-1)) == ((str(2**64 + 1), None, None), (None, None, "[1, 2]"))


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    source = sources.rereadable("-")
    assert sources.read(source).frame.rows() == sources.read(source).frame.rows() == ROWS
    assert sources.read(source).where(0) == "standard input, line 2"


@pytest.mark.parametrize(
    ("content", "limit", "message"),
    [
        (CLEAN + "3," + "x" * 99 + ",1\n", {"max_line_bytes": 50}, "line 4 is longer than 50"),
        (CLEAN, {"max_columns": 2}, "has 3 columns"),
        ('{"a": 1, "b": {"c": 1, "d": 1}}', {"max_columns": 2}, "has 3 columns"),
        (gzip.compress((CLEAN * 9000).encode(), mtime=0), {"max_expansion": 9}, "over 9 times"),
        (zipped(a=CLEAN * 9000), {"max_expansion": 9}, "over 9 times"),
        (workbook(a=[["a", "b"]] * 500), {"max_expansion": 2}, "over 2 times"),
    ],
    ids=range(6),
)
def test_a_limit_names_its_setting(tmp_path, monkeypatch, content, limit, message):
    monkeypatch.setattr(files, "FREE_BYTES", 1000)
    with pytest.raises(InputError, match=f"{message}.*raise read.{next(iter(limit))}"):
        read(tmp_path, content, **limit)


@pytest.mark.parametrize("tags", [["1^2", "1^2^3^4"], [[1, 2], [1, 2, 3, 4]]])
def test_the_limit_on_lists(tags):
    with pytest.raises(InputError, match="row 2: column 'tags' holds 4 values"):
        prepared(pl.DataFrame({"label": [0, 1], "tags": tags}), {"read.max_list_length": 3})


def test_a_header_may_have_numbers_for_names(tmp_path):
    assert read(tmp_path, "click,0,1\n1,.5,.6\n0,.7,.8\n").columns == ["click", "0", "1"]
    assert read(tmp_path, "NA,0,1\n1,.5,.6\n0,.7,.8\n").height == 3
    assert read(tmp_path, "2 7 1\n2 3 0\n").rows() == [("2", "7", "1"), ("2", "3", "0")]


def test_a_folder_names_the_files_that_it_passes_over(tmp_path):
    (tmp_path / "a.csv").write_text("user,label\n1,0\n")
    (tmp_path / "b.txt").write_text("user,label\n2,1\n")
    assert len(sources.read(tmp_path, notices=(notices := Notices()))) == 1
    assert "b.txt" in notices.notes[0]
