"""Tables whose log, and not their folder, says which files count."""

import json
import shutil

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import prepared

from reclick import InputError
from reclick.data.io import sources

PROTOCOL = {"protocol": {"minReaderVersion": 1}}


def metadata(*columns, **configuration):
    schema = json.dumps({"fields": [{"name": name} for name in columns]})
    return {"metaData": {"schemaString": schema, "configuration": configuration}}


def add(path, **values):
    return {"add": {"path": path, "partitionValues": values}}


def commit(root, version, *actions):
    (root / "_delta_log").mkdir(parents=True, exist_ok=True)
    (root / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


@pytest.fixture
def table(tmp_path):
    """User 1 is deleted, and no folder is named after its partition."""
    root = tmp_path / "lake" / "clicks"
    write(root / "a b/old.parquet", user=[1, 2])
    write(root / "a b/new.parquet", user=[2])
    write(root / "c/kept.parquet", user=[3])
    first = add("a%20b/old.parquet", day="mon"), add("c/kept.parquet", day="")
    commit(root, 0, PROTOCOL, metadata("user", "day"), *first)
    commit(root, 1, add("a%20b/new.parquet", day="mon"), {"remove": {"path": "a%20b/old.parquet"}})
    return root


def rows(source):
    return sources.read(source).frame.rows()


def test_only_live_files_are_read_however_the_table_is_reached(table, tmp_path):
    packed = shutil.make_archive(tmp_path / "packed", "zip", table.parent)
    for source in (table, table.parent, table / "*", table / "**/*.parquet", packed):
        assert rows(source) == [(2, "mon"), (3, None)]
    assert rows(table / "a b") == [(2, "mon")]
    assert rows(table / "a b/old.parquet") == [(1,), (2,)]


def test_a_column_that_was_added_later_is_missing_in_older_files(tmp_path):
    write(tmp_path / "1.parquet", label=[0, 1] * 50)
    write(tmp_path / "2.parquet", label=[0, 1] * 50, price=[0.5, 1.5] * 50)
    commit(tmp_path, 0, PROTOCOL, metadata("label", "price"), add("1.parquet"), add("2.parquet"))
    assert sources.read(tmp_path).frame["price"].null_count() == 100
    assert prepared(tmp_path).pipeline.schema["price"].role == "number"


def test_a_checkpoint_stands_for_the_commits_before_it(table):
    text = pa.map_(pa.string(), pa.string())
    schema = pa.schema(
        {
            "add": pa.struct({"path": pa.string(), "partitionValues": text}),
            "metaData": pa.struct({"schemaString": pa.string(), "configuration": text}),
            "protocol": pa.struct({"minReaderVersion": pa.int32()}),
        }
    )
    first = table / f"_delta_log/{0:020}.json"
    actions = list(map(json.loads, first.read_text().splitlines()))
    first.unlink()
    for part in (1, 2):
        with pytest.raises(InputError, match="neither version 0 nor a later checkpoint"):
            rows(table)
        name = f"_delta_log/{0:020}.checkpoint.{part:010}.{2:010}.parquet"
        pq.write_table(pa.Table.from_pylist(actions[part - 1 :: 2], schema), table / name)
    assert rows(table) == [(2, "mon"), (3, None)]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"add": {"path": "c/kept.parquet", "deletionVector": {"offset": 1}}}, "deletion vectors"),
        (metadata("user", **{"delta.columnMapping.mode": "name"}), "column mapping"),
        ({"protocol": {"minReaderVersion": 3, "readerFeatures": ["novel"]}}, "the feature novel"),
        (add("../other.parquet"), "files outside its folder"),
        (add("gone.parquet"), r"gone\.parquet is missing"),
        ({"add": {"size": 1}}, "_delta_log is damaged"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(table, action, message):
    commit(table, 2, action)
    with pytest.raises(InputError, match=message):
        rows(table)


@pytest.mark.parametrize(
    ("mark", "format"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_tables_are_refused(tmp_path, mark, format):
    write(tmp_path / "data/1.parquet", user=[1])
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).write_text("{}")
    for source in (tmp_path, tmp_path / "data", tmp_path / "data/*.parquet"):
        with pytest.raises(InputError, match=f"{format} table.*Export"):
            rows(source)
