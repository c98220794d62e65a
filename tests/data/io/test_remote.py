"""Data by URL: in a store that is held in memory, and on a server on loopback."""

import gc
import io
import json
import tempfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pytest
from folders import stored
from logs import FEW_STEPS

import reclick
from reclick import InputError, extras
from reclick.data import sources


@pytest.fixture
def store():
    store = fsspec.filesystem("memory")
    store.mkdir("/bucket")
    yield store
    store.rm("/bucket", recursive=True)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_files_folders_globs_and_archives(store):
    for day in (2, 10):
        store.pipe(f"/bucket/log/day={day}/part.csv", f"user,item\n1,{day}\n".encode())
    store.pipe("/bucket/log/_SUCCESS", b"")
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "user,item\n1,7\n")
    store.pipe("/bucket/all.zip", packed.getvalue())
    for path in ("log", "log/", "log/*/part.csv"):
        found = sources.read(f"memory://bucket/{path}")
        assert found.frame["item"].to_list() == found.frame["day"].to_list() == ["2", "10"]
        assert found.where(1) == "memory://bucket/log/day=10/part.csv, line 2"
    assert sources.read("memory://bucket/all.zip/a.csv").frame["item"].to_list() == ["7"]
    with pytest.raises(InputError, match=r"memory://bucket/lag cannot be read \(it does not exist"):
        sources.read("memory://bucket/lag")


def test_the_tables_beside_a_log_are_found(store):
    rows = "".join(f"{at % 7}\t{at % 11}\n" for at in range(40))
    store.pipe("/bucket/shop.inter", f"user_id:token\titem_id:token\n{rows}".encode())
    rows = "".join(f"{at}\tb{at % 2}\n" for at in range(11))
    store.pipe("/bucket/shop.item", f"item_id:token\tbrand:token\n{rows}".encode())
    found = reclick.inspect("memory://bucket/shop.inter")
    assert found["columns"][2]["name"] == "brand"
    assert "memory://bucket/shop.item is joined too" in " ".join(found["notes"])


def test_a_delta_table_is_read_by_its_log(store):
    schema = json.dumps({"fields": [{"name": "item"}]})
    actions = [{"protocol": {"minReaderVersion": 1}}, {"metaData": {"schemaString": schema}}]
    log = "\n".join(map(json.dumps, [*actions, {"add": {"path": "new.csv"}}]))
    store.pipe(f"/bucket/t/_delta_log/{0:020}.json", log.encode())
    for name in ("old", "new"):
        store.pipe(f"/bucket/t/{name}.csv", f"user,item\n1,{name}\n".encode())
    for path in ("t", "t/*.csv"):
        assert sources.read(f"memory://bucket/{path}").frame["item"].to_list() == ["new"]


def test_a_signed_address_is_read_and_its_signature_kept_out(site, clicks, tmp_path, run):
    clicks.write_parquet(tmp_path / "log.parquet")
    url = f"{site}/log.parquet?signature=secret"
    model = reclick.train(url, valid=url, epochs=1, **FEW_STEPS)
    assert "secret" not in json.dumps(stored(model, tmp_path / "model"))
    np.testing.assert_array_equal(model.predict(url), model.predict(clicks))
    assert run("predict", "model", url, "--out", "scores.csv").status == 0
    refused = run("inspect", f"{site}/none.csv?signature=secret")
    assert (refused.status, "secret" in refused.err) == (2, False)
    assert f"{site}/none.csv cannot be read" in refused.err


def test_the_copy_is_removed(store, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    store.pipe("/bucket/a.csv", b"user,item\n1,2\n")
    sources.read("memory://bucket/a.csv")
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == "s3fs" else name)
    with pytest.raises(InputError, match=r"s3://bucket/log needs s3fs.*\[cloud\]"):
        sources.read("s3://bucket/log")
