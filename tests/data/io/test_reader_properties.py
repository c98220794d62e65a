"""Whatever a well-known writer writes comes back as it was, however it is cut into pieces."""

import bz2
import csv
import gzip
import io
import json
from datetime import UTC, datetime
from unittest import mock

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import sample

from reclick import InputError
from reclick.data.io import schema_sample, sources
from reclick.data.io.readers import text as text_module
from reclick.data.io.settings import ReadSettings
from reclick.data.parse import times, values
from reclick.data.parse.cells import BadValueError
from reclick.data.schema.notices import Notices

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)

HEADER = ["user", "note", "label"]
words = st.text("ab7 ,;|\t\"'\né漢", min_size=1, max_size=6)
tables = st.lists(st.tuples(st.integers(0, 99).map(str), words, st.sampled_from("01")), min_size=1)
small = st.integers(1, 40)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "log"


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([HEADER, *rows])
    return text.getvalue()


def in_pieces(path, block, notices=None, to_score=False, **options):
    with mock.patch.object(text_module, "BLOCK_BYTES", 12 + 4 * block):
        return sources.read(path, ReadSettings(**options), notices, to_score=to_score)


@seeded
@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
    st.sampled_from([bytes, gzip.compress, bz2.compress]),
    small,
    small,
)
def test_csv_comes_back(path, rows, separator, end, quoting, encoding, pack, block, chunk_rows):
    text = as_csv(rows, delimiter=separator, lineterminator=end, quoting=quoting)
    path.write_bytes(pack(text.encode(encoding)))
    table = in_pieces(path, block, chunk_rows=chunk_rows)
    assert (table.frame.columns, table.frame.rows()) == (HEADER, rows)
    spans = [1 + note.count("\n") for _, note, _ in rows]
    assert table.lines.tolist() == [2 + sum(spans[:at]) for at in range(len(rows))]


@seeded
@given(tables, small)
def test_json_lines_come_back(path, rows, chunk_rows):
    path.write_text("\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in rows))
    assert in_pieces(path, 30, chunk_rows=chunk_rows).frame.rows() == rows


@seeded
@given(tables, st.data(), small)
def test_a_broken_row_is_never_lost_in_silence(path, rows, data, block):
    at = data.draw(st.integers(1, len(rows)))
    broken = data.draw(st.sampled_from([("1", "x"), ("1", "x", "0", "y")]))
    path.write_text(as_csv([*rows[:at], broken, *rows[at:]]), newline="")
    line = 2 + sum(1 + note.count("\n") for _, note, _ in rows[:at])
    with pytest.raises(InputError, match=f"line {line} has {len(broken)} fields"):
        in_pieces(path, block)
    notices = Notices()
    assert in_pieces(path, block, notices, skip_broken=True).frame.rows() == rows
    assert notices.warnings[0].startswith("1 broken row is skipped")
    scored = in_pieces(path, block, to_score=True, skip_broken=True)
    assert scored.frame.rows() == [*rows[:at], (None,) * 3, *rows[at:]]


STARTS = [
    b"",
    b"a,b\n",
    b'{"a":',
    b"1 2:",
    b"2 1 3\n",
    b"PAR1",
    b"PK\x03\x04",
    b"\x1f\x8b",
    b"\xff" * 4,
]
PIECES = [
    b"1",
    b"a",
    b",",
    b"\t",
    b" ",
    b":",
    b"\n",
    b"\r",
    b'"',
    b"}",
    b"[",
    b"\xe9",
    b"\x1f",
    b"#",
]


@settings(seeded, max_examples=150)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=25), st.booleans())
def test_any_bytes_give_rows_or_a_message_that_names_the_file(path, start, pieces, skip):
    path.write_bytes(start + b"".join(pieces))
    try:
        outcome = sources.read(path, ReadSettings(skip_broken=skip)).where(0)
    except InputError as error:
        outcome = str(error)
    assert str(path) in outcome


@settings(seeded, max_examples=15)
@given(st.integers(1, 5000), st.integers(100, 3000), st.integers(0, 4999))
def test_a_sample_is_bounded_and_the_same_for_any_chunks(count, chunk_rows, odd_one):
    frame = pl.select(row=pl.int_range(count)).with_columns(rare=pl.col("row") == odd_one % count)
    with mock.patch.object(schema_sample, "MOST_ROWS", 1000):
        found = sample(frame, chunk_rows=chunk_rows)
        assert found.frame.equals(sample(frame).frame)
    assert (count <= 1000) == (len(found) == count)
    assert len(found) <= 1000 + schema_sample.RUN
    assert found.frame["rare"].any()
    assert found.frame["row"].to_list() == (found.lines - 1).tolist()


@seeded
@given(
    st.lists(st.text("017-+.,e NA", max_size=5) | st.integers(-(2**65), 2**65).map(str), min_size=1)
)
def test_an_id_reads_the_same_in_any_company(ids):
    together = values.as_ids(pl.Series(ids)).cast(pl.String).to_list()
    assert together == [values.as_ids(pl.Series([one])).cast(pl.String)[0] for one in ids]


FORMS = [
    *("%Y-%m-%d %H:%M:%S", "%Y/%m/%dT%H:%M:%S%z", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"),
    *("%d %b %Y, %H:%M:%S", "%B %d, %Y at %I:%M:%S%p", "%a, %d %b %Y %H:%M:%S GMT"),
    *("%a %b %d %H:%M:%S %Y", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ"),
]


@seeded
@given(st.lists(st.integers(10**9, 2 * 10**9), min_size=1, max_size=5), st.sampled_from(FORMS))
def test_a_time_is_read_rightly_or_refused(seconds, form):
    column = pl.Series([datetime.fromtimestamp(s, UTC).strftime(form) for s in seconds])
    try:
        settled = times.settle_format(column)
    except BadValueError:
        assert form[:2] in ("%d", "%m")
        assert all(datetime.fromtimestamp(s, UTC).day <= 12 for s in seconds)
        return
    alone = [times.as_times(column[at : at + 1], settled)[0] for at in range(len(column))]
    assert alone == times.as_times(column, settled).to_list() == [s * 10**6 for s in seconds]
