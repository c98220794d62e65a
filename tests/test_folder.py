import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import reclick
from reclick import InputError


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_moved_folder_scores_the_same_in_a_new_process(model, clicks, tmp_path):
    model.save(tmp_path / "here")
    shutil.move(tmp_path / "here", tmp_path / "there")
    rows = clicks.select("user", "item", "device")
    rows.write_csv(tmp_path / "rows.csv")
    command = [sys.executable, "-m", "reclick", "predict", "there", "rows.csv"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    np.testing.assert_allclose(pl.read_csv(output)["score"], model.predict(rows), atol=1e-6)


def test_it_holds_only_plain_formats_and_a_version(model, tmp_path):
    model.save(tmp_path)
    assert {path.suffix for path in contents(tmp_path)} == {"", ".json", ".parquet", ".safetensors"}
    assert json.loads(next(tmp_path.rglob("model.json")).read_text())["format_version"] == 1
    assert reclick.load(tmp_path).summary == model.summary
    assert len({path.stat().st_mode for path in contents(tmp_path)}) == 1


def test_a_save_switches_versions_and_keeps_the_one_before(model, clicks, tmp_path):
    other = reclick.train(clicks, epochs=1)
    for each in (model, model, other):
        each.save(tmp_path)
    assert sorted(path.name for path in (tmp_path / "versions").iterdir()) == ["000002", "000003"]
    np.testing.assert_array_equal(reclick.load(tmp_path).predict(clicks), other.predict(clicks))


def test_a_save_that_fails_leaves_the_old_model_whole(model, tmp_path, monkeypatch):
    model.save(tmp_path)
    before = contents(tmp_path)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("safetensors.torch.save_file", full_disk)
    with pytest.raises(InputError, match="No space left on device"):
        model.save(tmp_path)
    assert contents(tmp_path) == before


def test_it_refuses_a_folder_of_other_files(model, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="no reclick model"):
        model.save(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        model.save(tmp_path / "thesis.txt" / "model")
    assert list(contents(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize(
    "name", ["model.json", "bank-0.safetensors", "network-0.safetensors", "events.parquet"]
)
def test_a_damaged_file_is_named(model, tmp_path, name):
    model.save(tmp_path)
    file = next(tmp_path.rglob(name))
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        reclick.load(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path):
    model.save(tmp_path)
    next(tmp_path.rglob("model.json")).write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        reclick.load(tmp_path)


def test_any_text_can_name_a_column(clicks, tmp_path):
    names = {"device": "../a/b", "category": "^.*$", "price": "*"}
    odd = pl.DataFrame([column.alias(names.get(column.name, column.name)) for column in clicks])
    model = reclick.train(odd, epochs=1)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(reclick.load(tmp_path / "model").predict(odd), model.predict(odd))
