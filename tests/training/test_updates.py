import copy
import gc
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch
from folders import stored
from logs import FEW_STEPS, NO_SPLIT, events_with_taste, item_table, prepared

import reclick
from reclick import AlreadyTrainedError, InputError
from reclick.data.store.periods import cut_periods
from reclick.embeddings import Bank
from reclick.training.schedules.passes import incremental_passes

INCREMENTAL = {"schedule": "meda-incremental", "banks": 3, **FEW_STEPS}


@pytest.fixture(scope="module")
def weeks(clicks):
    week = (pl.col("timestamp") - 1_704_067_200) // (7 * 86_400)
    return [clicks.filter(week == at) for at in range(4)]


@pytest.fixture(scope="module")
def saved(weeks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    reclick.train(weeks[0], settings=NO_SPLIT, **INCREMENTAL).save(folder)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return Path(shutil.copytree(saved, tmp_path / "model"))


def banks_of(folder):
    version = folder / "versions" / (folder / "CURRENT").read_text().strip()
    return [safetensors.torch.load_file(file) for file in sorted(version.glob("bank-*"))]


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("all", [[1, 2, 3, 4]] * 3),
        ("all/reversed", [[1, 2, 3, 4], [4, 3, 2, 1], [4, 3, 2, 1]]),
        ("odd/even/3,1", [[1, 3], [2, 4], [3, 1]]),
        ("budget:3", [[1, 2, 4], [3, 1, 4], [2, 3, 4]]),
        ("budget:1/budget:9", [[4], [1, 2, 3, 4], [1, 2, 3, 4]]),
    ],
)
def test_bank_selection(select, expected):
    plans = incremental_passes(select, 4, range(1, 4), 0)
    assert [[plan.bank + 1 for plan in period] for period in plans] == expected
    assert all(plan.bank_start == "kept" for period in plans for plan in period)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"banks": 2}, "--banks needs --schedule meda-incremental"),
        ({**INCREMENTAL, "epochs": 2}, "Use --banks, not --epochs"),
        ({**INCREMENTAL, "settings": {"select": "1,1"}}, "different banks from 1 to 3"),
        ({**INCREMENTAL, "settings": {"select": [4]}}, "different banks from 1 to 3"),
        ({**INCREMENTAL, "settings": {"periods": "month"}}, "periods cannot be 'month'"),
        (
            {**INCREMENTAL, "ignore": "timestamp", "settings": {"periods": "day"}},
            "need a time column",
        ),
    ],
)
def test_settings_that_do_not_fit(weeks, options, message):
    with pytest.raises(InputError, match=message):
        reclick.train(weeks[0], **options)


def test_periods_by_file_by_the_calendar_and_in_parts(weeks):
    rows = prepared(weeks, NO_SPLIT).whole
    by_file, by_week = cut_periods(rows, "files"), cut_periods(rows, "week")
    assert [len(p.rows) for p in by_file] == [len(p.rows) for p in by_week] == list(map(len, weeks))
    assert (by_week[1].name, cut_periods(rows, "day")[27].name) == (
        "week of 2024-01-08",
        "2024-01-28",
    )
    assert cut_periods(rows, "hour")[1].name == "2024-01-01 01:00"
    assert [len(period.rows) for period in cut_periods(rows, 5)] == [800] * 5


@pytest.mark.parametrize("events", [False, True])
def test_updates_through_a_folder_equal_one_run_over_the_periods(weeks, tmp_path, events):
    periods = [day.filter(label=1) if events else day for day in weeks[:3]]
    # The keys and scales of signals are chosen on all the rows of the first training.
    settings = NO_SPLIT | {"signals": False}
    options = {"settings": settings, "ignore": "price,device", "model": "din", **INCREMENTAL}
    at_once = reclick.train(periods, **options)
    reclick.train(periods[0], **options).save(tmp_path)
    for period in periods[1:]:
        model = reclick.load(tmp_path)
        model.update(period)
        model.save(tmp_path)
    rows = weeks[3].drop("timestamp")
    np.testing.assert_array_equal(reclick.load(tmp_path).predict(rows), at_once.predict(rows))
    assert [p["metrics"]["auc"] for p in model.periods] == [
        p["metrics"]["auc"] for p in at_once.periods
    ]


def test_a_new_id_gets_a_row_in_every_bank_and_old_rows_stay(tmp_path):
    first = pl.DataFrame({"item": ["a", "b"] * 20, "label": [0, 1] * 20})
    settings = NO_SPLIT | {"embeddings.unknown_rate": 0}
    with pytest.warns(reclick.ReclickWarning):
        model = reclick.train(first, settings=settings, **INCREMENTAL)
    model.save(tmp_path)
    before = banks_of(tmp_path)
    model.update(first.with_columns(pl.col("item").replace("a", "c")))
    model.save(tmp_path)
    assert len(before) == 3
    for old, new in zip(before, banks_of(tmp_path), strict=True):
        for name in ("weights/main/item", "state/main/item"):
            assert (old[name] == new[name][:3]).all(dim=1).tolist() == [True, True, False]
            assert new[name][3].any()


def test_an_unselected_bank_stays_as_it_was_and_catches_up_later(folder, weeks):
    model, before = reclick.load(folder), banks_of(folder)
    renamed = weeks[1].with_columns(pl.col("item") + 1000)
    assert [p["bank"] for p in model.update(renamed, settings={"select": "3,1"})["passes"]] == [
        3,
        1,
    ]
    model.save(folder)
    torch.testing.assert_close(banks_of(folder)[1], before[1], rtol=0, atol=0)
    assert len(model.update(weeks[2])["passes"]) == 3
    model.save(folder)
    assert len({bank["weights/main/item"].shape for bank in banks_of(folder)}) == 1


def test_a_row_that_changes_hands_forgets_its_old_id(tmp_path):
    def period(liked, n):
        return pl.DataFrame({"item": [liked, "dull"] * n, "label": [1, 0] * n})

    settings = NO_SPLIT | {"vocabulary.max_ids": 2, "embeddings.unknown_rate": 0}
    with pytest.warns(reclick.ReclickWarning):
        model = reclick.train(
            period("old", 500), settings=settings, schedule="meda-incremental", banks=2
        )
    model.update(period("new", 20), settings={"select": "2"})
    model.update(pl.DataFrame({"item": ["dull"], "label": [0]}), settings={"select": "1"})
    model.save(tmp_path)
    assert banks_of(tmp_path)[0]["state/main/item"][:, 0].bool().tolist() == [False, True, False]


def test_only_one_bank_is_ever_in_memory(folder, weeks, monkeypatch):
    def banks_alive():
        return sum(issubclass(type(each), Bank) for each in gc.get_objects())

    gc.collect()
    others, alive, settle = banks_alive(), [], Bank.settle
    monkeypatch.setattr(
        Bank, "settle", lambda bank: alive.append(banks_alive() - others) or settle(bank)
    )
    reclick.load(folder).update(weeks[1])
    assert alive == [1, 1, 1]


def test_scoring_reads_only_its_bank_and_an_update_that_fails_changes_nothing(folder, weeks):
    next(folder.rglob("bank-1.safetensors")).write_bytes(b"damaged")
    model = reclick.load(folder)
    before = model.predict(weeks[3])
    with pytest.raises(InputError, match=r"bank-1\.safetensors is missing or damaged"):
        model.update(weeks[1])
    np.testing.assert_array_equal(model.predict(weeks[3]), before)
    assert model.periods == []


def test_a_period_is_scored_before_it_is_trained_on(folder, weeks):
    model = reclick.load(folder)
    expected = model.evaluate(weeks[1], events=weeks[1])
    found = model.update(weeks[1])["valid"]
    assert found.items() <= expected.items()
    assert not list(folder.glob("versions/000002"))
    model.save(folder)
    assert reclick.load(folder).periods[0]["metrics"] == found


def test_a_sharp_drop_is_warned_of():
    log = reclick.simulate(12_000, users=20, items=20)
    model = reclick.train(log[:6000], epochs=1)
    assert model.update(log[6000:9000])["drops"] == []
    with pytest.warns(reclick.ReclickWarning) as caught:
        model.update(log[9000:].with_columns(label=1 - pl.col("label")), force=True)
    assert [str(each.message).split(" on ")[0] for each in caught[-2:]] == [
        "auc dropped sharply",
        "Calibration shifted",
    ]


def test_the_ledger_knows_a_period_in_any_form(folder, weeks, tmp_path):
    model = reclick.load(folder)
    model.update(weeks[1:3])
    shuffled = weeks[2].sample(fraction=1, shuffle=True, seed=0).select(reversed(weeks[2].columns))
    shuffled.write_csv(tmp_path / "again.csv")
    overlapping = pl.concat([weeks[2].tail(500), weeks[3]])
    for data in (weeks[0], tmp_path / "again.csv", [weeks[3], weeks[1]], overlapping):
        with pytest.raises(AlreadyTrainedError, match="--force"):
            model.update(data)
    assert len(model.update(weeks[0], force=True)["passes"]) == 3


@pytest.mark.parametrize(
    "options", [{"schedule": "direct"}, {"loss": "smooth-auc"}, {"loss": "mse"}]
)
def test_held_out_rows_are_trained_on_at_the_next_update(weeks, tmp_path, options):
    settings = {"catch_up": False}
    trained = reclick.train(weeks[0], epochs=2, settings=settings, **options, **FEW_STEPS)
    rows = trained.summary["passes"][0]["rows"]
    trained.save(tmp_path)
    for day in weeks[1:3]:
        model = reclick.load(tmp_path)
        (only,) = model.update(day)["passes"]
        model.save(tmp_path)
        rows += only["rows"]
        assert not only["fresh"]
    calibrating = options.get("loss") == "smooth-auc"
    assert rows + (only["valid"]["rows"] if calibrating else 0) == sum(map(len, weeks[:3]))


def test_given_validation_and_test_rows_are_never_trained_on(weeks):
    model = reclick.train(weeks[0], valid=weeks[2], test=weeks[3], epochs=1, **FEW_STEPS)
    summary = model.update(weeks[1], test=weeks[3])
    assert summary["passes"][0]["rows"] == len(weeks[1])
    assert summary["test"].items() <= model.evaluate(weeks[3]).items()


def test_an_event_log_learns_new_items_from_a_refreshed_table():
    events = events_with_taste(9000)
    model = reclick.train(events[:6000], join=item_table(), epochs=1, settings={"signals": False})
    newer = events[6000:].with_columns(pl.col("item") + 200)
    assert model.update(newer, join=item_table(400))["valid"]["unseen"] == {
        "user": 0,
        "item": 1,
        "category": 0,
    }
    scores, unseen = model.predict(
        pl.DataFrame({"user": 3, "item": [213, 214]}), return_unseen=True
    )
    assert scores[0] > scores[1] + 0.3
    assert not any(unseen.values())


@pytest.mark.parametrize("bound", [{"vocabulary.evict_after": 2}, {"vocabulary.max_ids": 8}])
def test_a_long_running_model_stays_bounded(tmp_path, bound):
    def period(n):
        ids = pl.col("user", "item") + 1000 * n
        return events_with_taste(400, users=20, seed=n).with_columns(
            ids, pl.col("time") + 400 * n, shelf=pl.col("item") % 5
        )

    settings = {**bound, "history": 5, **NO_SPLIT, **FEW_STEPS}
    model, sizes = reclick.train(period(0), epochs=1, settings=settings), []
    for n in range(1, 8):
        model.update(period(n))
        model.save(tmp_path / str(n))
        stored = [
            next((tmp_path / str(n)).rglob(f"{name}.parquet"))
            for name in ("events", "items", "vocabulary-1", "signals")
        ]
        sizes.append([pl.read_parquet(file).height for file in stored])
    assert (np.array(sizes[-1]) < 1.3 * np.array(sizes[1])).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda day: day.drop("device"), "no column 'device'"),
        (lambda day: day.drop("category"), "no column 'category'"),
        (
            lambda day: day.with_columns(timestamp=pl.int_range(pl.len())),
            "'timestamp' has changed its type",
        ),
        (lambda day: day.drop("timestamp"), "no column 'timestamp'"),
        (lambda day: day.with_columns(price="device"), "column 'price' holds"),
        (lambda day: day.with_columns(item=pl.format("sku{}", "item")), "'item'.*changed its type"),
        (lambda day: day.with_columns(device="user"), "'device'.*changed its type"),
        (lambda day: day.with_columns(user=pl.concat_list("user")), "column 'user' holds lists"),
    ],
)
def test_a_period_with_missing_or_retyped_columns(saved, weeks, change, message):
    with pytest.raises(InputError, match=message):
        reclick.load(saved).update(change(weeks[1]))


def test_an_update_cannot_change_the_models_shape(saved, weeks):
    with pytest.raises(InputError, match=r"cannot change embeddings\.dim"):
        reclick.load(saved).update(weeks[1], settings={"dim": 4})


def test_an_update_cannot_overwrite_another(folder, weeks):
    first, second = reclick.load(folder), reclick.load(folder)
    first.update(weeks[1])
    second.update(weeks[2])
    first.save(folder)
    second.save(folder.with_name("backup"))
    with pytest.raises(InputError, match="has changed since this model was loaded"):
        second.save(folder)


def test_a_nightly_job_its_retry_and_a_rollback(run, folder, weeks):
    weeks[1].write_csv("tuesday.csv")
    before = run("predict", folder, "tuesday.csv").out
    updated = run("update", folder, "tuesday.csv", "--json")
    assert "Period 2, tuesday.csv, before training" in updated.err
    assert updated.json["passes"][2]["rows_per_second"] > 0
    assert run("predict", folder, "tuesday.csv").out != before
    assert [run("update", folder, "tuesday.csv", *flag).status for flag in ([], ["--resume"])] == [
        2,
        0,
    ]
    assert "trained on tuesday.csv, and" in run("update", folder, "tuesday.csv").err
    assert sorted(path.name for path in folder.iterdir() if path.is_dir()) == ["versions"]
    assert run("rollback", folder).status == 0
    assert run("predict", folder, "tuesday.csv").out == before
    assert run("update", folder, "tuesday.csv").status == 0


def test_a_full_disk_during_an_update_loses_nothing(run, folder, weeks, monkeypatch):
    weeks[1].write_csv("tuesday.csv")
    before = run("predict", folder, "tuesday.csv").out

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(pl.DataFrame, "write_parquet", full_disk)
        failed = run("update", folder, "tuesday.csv")
    assert (failed.status, "No space left on device" in failed.err) == (2, True)
    assert run("predict", folder, "tuesday.csv").out == before
    assert "Resuming at step 1 of pass 4" in run("update", folder, "tuesday.csv", "--resume").out


def test_eviction_leaves_a_joined_table_whole():
    events = events_with_taste(900)
    settings = {"vocabulary.evict_after": 1, "history": 0, "negatives.redraw": False, **NO_SPLIT}
    model = reclick.train(events[:600], join=item_table(400), epochs=1, settings=settings)
    model.update(events[600:].with_columns(pl.col("user", "item") + 200))
    assert model.predict(events[:50], return_unseen=True)[1] == {
        "user": 1,
        "item": 1,
        "category": 0,
    }


@pytest.mark.filterwarnings("ignore:Calibration shifted")
def test_an_update_keeps_a_calibration_that_it_cannot_refit(weeks, tmp_path):
    events, blank = [week.filter(label=1) for week in weeks], weeks[3].filter(label=0).head(50)
    model = reclick.train(events[0], valid=weeks[3], epochs=1, **FEW_STEPS)
    calibration = stored(model, tmp_path)["calibration"]
    model.update(events[1])
    model.update(events[2], valid=blank)
    assert stored(model, tmp_path)["calibration"] == calibration
    assert model.score_kind == "probability"


def test_a_day_that_comes_again_with_other_rows_is_warned_of(saved, weeks):
    thinned = weeks[0].gather_every(2)
    with pytest.warns(reclick.ReclickWarning, match="100% of the new rows are older"):
        reclick.load(saved).update(thinned)


def test_a_model_in_memory_outlives_folders_and_its_neighbours(folder, weeks, tmp_path):
    options = {"checkpoints": tmp_path / "shared", **INCREMENTAL}
    first, second = (reclick.train(week, **options) for week in weeks[:2])
    second.save(tmp_path / "second")
    twin = copy.deepcopy(first)
    del first
    twin.save(tmp_path / "first")

    model = reclick.load(folder)
    model.save(tmp_path / "export")
    shutil.rmtree(tmp_path / "export")
    with pytest.raises(AlreadyTrainedError):
        model.update(weeks[0])
    before = reclick.load(folder).predict(weeks[3])
    moved = folder.rename(tmp_path / "moved")
    np.testing.assert_array_equal(model.predict(weeks[3]), before)
    moved.rename(folder)
    assert len(model.update(weeks[1])["passes"]) == 3


def test_a_checkpoint_that_outlived_its_run_blocks_no_later_update(run, folder, weeks, monkeypatch):
    for at in (1, 2):
        weeks[at].write_csv(f"{at}.csv")
    with monkeypatch.context() as patched:
        patched.setattr("reclick.api.model.clear_checkpoints", lambda _: None)
        run("update", folder, "1.csv")
    assert (folder / ".checkpoint" / "CURRENT").exists()
    assert run("update", folder, "2.csv", "--resume").status == 0
