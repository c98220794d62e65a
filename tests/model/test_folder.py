import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from folders import contents, stored
from logs import FEW_STEPS

import reclick
from reclick import InputError
from reclick.model import format
from reclick.model.folder import locked

FIXTURES = Path(__file__).parents[1] / "fixtures"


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
    assert json.loads(next(tmp_path.rglob("model.json")).read_text())["format_version"] == 3
    assert reclick.load(tmp_path).summary["test"] == model.summary["test"]
    assert len({path.stat().st_mode for path in contents(tmp_path / "versions")}) == 1


def test_a_few_versions_are_kept_and_rollback_follows_their_line(clicks, tmp_path):
    models = [
        reclick.train(clicks.head(500), epochs=1, seed=seed, **FEW_STEPS) for seed in range(5)
    ]
    for each in (*models[:4], models[3]):
        each.save(tmp_path)
    assert sorted(v.name for v in (tmp_path / "versions").iterdir()) == [
        "000002",
        "000003",
        "000004",
    ]
    assert reclick.rollback(tmp_path) == "000003"
    models[4].save(tmp_path)
    assert [reclick.rollback(tmp_path) for _ in range(2)] == ["000003", "000002"]
    np.testing.assert_array_equal(reclick.load(tmp_path).predict(clicks), models[1].predict(clicks))
    with pytest.raises(InputError, match="no earlier version"):
        reclick.rollback(tmp_path)


def test_a_reader_whose_version_is_removed_gets_the_new_one(model, clicks, tmp_path, monkeypatch):
    newer = reclick.train(clicks.head(500), epochs=1, settings={"keep_versions": 1}, **FEW_STEPS)
    model.save(tmp_path)
    read = format.read_version
    monkeypatch.setattr(format, "read_version", lambda *given: newer.save(tmp_path) or read(*given))
    np.testing.assert_array_equal(reclick.load(tmp_path).predict(clicks), newer.predict(clicks))


def test_a_second_writer_is_refused(model, tmp_path):
    with (
        locked(tmp_path),
        ThreadPoolExecutor() as other,
        pytest.raises(InputError, match="Another reclick"),
    ):
        other.submit(model.save, tmp_path).result()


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


def test_one_wrong_bit_in_any_file_is_found_and_rollback_mends_it(model, clicks, tmp_path):
    model.save(tmp_path)
    reclick.train(clicks, epochs=1, **FEW_STEPS).save(tmp_path)
    files = [file for file in (tmp_path / "versions" / "000002").iterdir() if file.suffix]
    for file in files:
        whole = file.read_bytes()
        for damaged in (whole[:-20], whole[:-30] + bytes([whole[-30] ^ 1]) + whole[-29:]):
            file.write_bytes(damaged)
            named = "" if file.name == "checksums.json" else file.name
            with pytest.raises(InputError, match=f"{named} is missing or damaged"):
                reclick.load(tmp_path)
        file.write_bytes(whole)
    assert len(files) > 8
    files[0].unlink()
    reclick.rollback(tmp_path)
    np.testing.assert_array_equal(reclick.load(tmp_path).predict(clicks), model.predict(clicks))


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3", "format-3-outcomes"])
def test_a_stored_folder_opens_scores_and_updates(name, tmp_path):
    fixture = FIXTURES / name
    shutil.copytree(fixture / "model", tmp_path / "model")
    model, expected = reclick.load(tmp_path / "model"), pl.read_csv(fixture / "scores.csv")
    np.testing.assert_allclose(model.predict(expected), expected["score"], atol=1e-5)
    with pytest.raises(reclick.AlreadyTrainedError):
        model.update(fixture / "trained.csv")
    assert len(model.update(fixture / "next.csv")["passes"]) == 2
    model.save(tmp_path / "model")
    after = reclick.load(tmp_path / "model").predict(expected)
    assert 1e-4 < np.abs(after - expected["score"].to_numpy()).mean() < 0.2


@pytest.mark.parametrize(
    ("load", "folder"), [(reclick.load, "model"), (reclick.load_export, "export")]
)
@pytest.mark.parametrize("name", ["format-2", "format-3", "format-3-outcomes"])
def test_stored_signals_give_the_stored_scores_with_newer_events_too(load, folder, name):
    fixture = FIXTURES / name
    model, expected = load(fixture / folder), pl.read_csv(fixture / "scores.csv")
    np.testing.assert_allclose(model.predict(expected), expected["score"], atol=1e-5)
    for outcome in ("buy", "spend") if "outcomes" in name else ():
        found = model.predict(expected, outcome=outcome)
        np.testing.assert_allclose(found, expected[f"score_{outcome}"], atol=1e-4)
    newer = model.predict(expected, events=fixture / "next.csv")
    np.testing.assert_allclose(newer, expected["score_after_next"], atol=1e-5)
    assert np.abs(newer - expected["score"].to_numpy()).max() > 1e-3


def test_a_model_of_format_1_gains_no_signals_from_an_update(tmp_path):
    fixture = FIXTURES / "format-1"
    model = reclick.load(fixture / "model")
    summary = model.update(fixture / "next.csv")
    assert [each["rows"] > 120 for each in summary["passes"]] == [True, True]
    manifest = stored(model, tmp_path)
    assert (manifest["format_version"], manifest["features"]) == (3, {})


@pytest.mark.parametrize(("name", "is_known"), [("format-2", False), ("format-3", True)])
def test_a_model_reads_ids_as_its_own_release_did_even_once_saved_again(name, is_known, tmp_path):
    reclick.load(FIXTURES / name / "model").save(tmp_path)
    rows = pl.read_csv(FIXTURES / name / "scores.csv")
    as_bytes = rows.with_columns(pl.col("item").cast(pl.String).cast(pl.Binary))
    for model in (reclick.load(tmp_path), reclick.load_export(FIXTURES / name / "export")):
        assert np.array_equal(model.predict(as_bytes), model.predict(rows)) == is_known


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path):
    model.save(tmp_path)
    next(tmp_path.rglob("model.json")).write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        reclick.load(tmp_path)


def test_any_text_can_name_a_column(clicks, tmp_path):
    names = {"device": "../a/b", "category": "^.*$", "price": "*"}
    odd = pl.DataFrame([column.alias(names.get(column.name, column.name)) for column in clicks])
    model = reclick.train(odd, epochs=1, **FEW_STEPS)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(reclick.load(tmp_path / "model").predict(odd), model.predict(odd))


def test_saving_over_a_damaged_pointer_keeps_the_versions(model, clicks, tmp_path):
    model.save(tmp_path)
    (tmp_path / "CURRENT").write_text("")
    reclick.train(clicks.head(500), epochs=1, **FEW_STEPS).save(tmp_path)
    assert reclick.rollback(tmp_path) == "000001"
