"""Large data takes the path of small data. Here the blocks are made tiny in place of that."""

import errno
import io
import os
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, NO_SPLIT, events_with_taste, item_table, prepared

import reclick
from reclick import InputError, ReclickWarning, arrays
from reclick.data.features.tables import look_up
from reclick.data.load import cache, cache_entries, scoring_data
from reclick.data.pipeline import files
from reclick.data.pipeline.pipeline import DataSettings
from reclick.data.schema.notices import Notices
from reclick.data.store.builders import IdColumnBuilder
from reclick.metrics import pieces, summarize
from reclick.metrics.assessment import assess
from reclick.metrics.bootstrap import deviations
from reclick.metrics.truth import Truth

REQUESTS = {"columns.group": "request_id"}


def mixed_log(rows=900):
    """Every kind of column, with gaps, and IDs that turn from numbers into text late."""
    random = np.random.default_rng(0)
    log = reclick.simulate(rows, users=30, items=40).drop("true_probability")
    tags = [
        "|".join(map(str, random.integers(9, size=size))) for size in random.integers(4, size=rows)
    ]
    late = pl.int_range(pl.len()) > 0.9 * rows
    return log.with_columns(
        user=pl.when(late).then(pl.format("u{}", "user")).otherwise(pl.col("user").cast(pl.String)),
        category=pl.when(pl.col("timestamp") % 5 > 0).then("category"),
        request_id=pl.int_range(pl.len()) // 3,
        weight=1 + pl.col("timestamp") % 3,
        tags=pl.Series(tags),
        image=pl.format("{}|{}", pl.col("price") + 0.5, pl.col("timestamp") % 7 + 0.25),
    )


def shuffled_events():
    return events_with_taste(900, users=30).sample(fraction=1, shuffle=True, seed=0)


def make_all_large(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK", 97)
    monkeypatch.setattr(arrays, "MOST_BYTES_IN_MEMORY", 256)
    monkeypatch.setattr(files, "VALUES_A_FILE", 500)


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
@pytest.mark.parametrize(
    ("log", "settings"),
    [
        (mixed_log, {"schedule": "meda-incremental", "banks": 1, "periods": 2}),
        (mixed_log, {"epochs": 1, "split.method": "random", "loss": "bpr"}),
        (shuffled_events, {"epochs": 1, "split.method": "last", "negatives.held_out": 3}),
        (lambda: shuffled_events().unique(["user", "item"], maintain_order=True), {"epochs": 1}),
    ],
)
def test_chunks_blocks_and_mapped_files_change_nothing(tmp_path, monkeypatch, log, settings):
    frame = log()
    frame[:-100].write_csv(first := tmp_path / "first.csv")
    frame[-100:].write_csv(later := tmp_path / "later.csv")

    def results(folder, chunk_rows):
        chosen = settings | {"read.chunk_rows": chunk_rows, "network.hidden": [8]}
        chosen |= REQUESTS if log is mixed_log else {}
        reclick.train(
            first, join=item_table().rename({"category": "aisle"}), settings=chosen, **FEW_STEPS
        ).save(folder)
        model = reclick.load(folder)
        metrics = model.evaluate(later, events=later)
        model.update(later)
        return metrics, model.predict(first).tolist(), model._state.lineage.ledger

    expected = results(tmp_path / "small", 10_000)
    make_all_large(monkeypatch)
    metrics, *rest = results(tmp_path / "large", 170)
    assert rest == list(expected[1:])
    assert metrics["unseen"] == expected[0]["unseen"]
    assert metrics["auc"] == pytest.approx(expected[0]["auc"])
    assert list((tmp_path / "large").rglob("events-1.parquet"))


def test_ids_keep_their_codes_while_the_table_grows_and_turns_to_text():
    random, coder = np.random.default_rng(0), IdColumnBuilder()
    given = [pl.Series(random.integers(-(2**62), 2**62, 3000)), pl.Series([None, 7, 0])]
    given += [given[0].cast(pl.String), pl.Series(["007", "7", None, "a long ID, not kept inline"])]
    for piece in [*given, given[1]]:
        coder.add(piece)
    coded = coder.finish()
    assert coded.series().equals(pl.concat(each.cast(pl.String) for each in [*given, given[1]]))
    assert coded.keys.equals(coded.keys.unique().sort())


def test_metrics_in_pieces_are_those_of_the_whole(monkeypatch):
    random = np.random.default_rng(0)
    labels, scores = random.integers(2, size=2000), random.integers(1, 50, size=2000) / 50
    lists = {"users": random.integers(-1, 90, 2000), "groups": random.integers(500, size=2000)}
    given = {"weights": random.integers(3, size=2000), **lists}
    whole, moves = summarize(labels, scores, **given), deviations(Truth(labels, **given), scores)
    monkeypatch.setattr(pieces, "ROWS_A_PIECE", 150)
    cut = summarize(labels, scores, **given)
    assert cut.pop("undefined") == whole.pop("undefined")
    assert cut == pytest.approx(whole)
    in_pieces = deviations(Truth(labels, **given), scores)
    assert list(in_pieces) == list(moves)
    np.testing.assert_allclose(list(in_pieces.values()), list(moves.values()), atol=1e-6)


def test_metrics_of_many_rows_take_a_few_bytes_for_each(monkeypatch):
    random, rows = np.random.default_rng(0), 300_000
    lists = random.integers(rows // 20, size=rows), np.arange(rows) // 5
    truth, scores = Truth(random.random(rows) < 0.3, np.ones(rows), *lists), random.random(rows)
    expected = assess(truth, scores)
    monkeypatch.setattr(arrays, "BLOCK", 4000)
    monkeypatch.setattr(arrays, "MOST_BYTES_IN_MEMORY", 4000)
    monkeypatch.setattr(pieces, "ROWS_A_PIECE", 4000)
    tracemalloc.start()
    found = assess(replace(truth), scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["intervals"]["gauc"] == pytest.approx(expected["intervals"]["gauc"])
    assert peak < 8 * rows


def test_a_full_scratch_disk_is_named(monkeypatch, clicks):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    make_all_large(monkeypatch)
    monkeypatch.setattr(arrays, "write", full)
    with pytest.raises(InputError, match=r"No space left on device.*RECLICK_CACHE"):
        reclick.inspect(clicks)


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """The cache's folder. The current folder has log.csv and items.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECLICK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "FEWEST_BYTES", 0)
    shuffled_events().write_csv("log.csv")
    item_table(150).write_csv("items.csv")
    return tmp_path / "cache"


def is_hit(data="log.csv", **settings):
    return cache.prepare_with_cache(data, DataSettings(**settings), join="items.csv").from_cache


@pytest.mark.parametrize("log", [mixed_log, shuffled_events])
def test_a_model_has_the_same_bytes_and_warnings_with_and_without_the_cache(
    cached, monkeypatch, log
):
    log().write_csv("log.csv")
    item_table(30).rename({"category": "aisle"}).write_csv("items.csv")

    def saved(folder):
        with pytest.warns(ReclickWarning, match="lacks the item") as caught:
            reclick.train("log.csv", join="items.csv", epochs=1, **FEW_STEPS).save(folder)
        return [str(w.message) for w in caught], next(
            Path(folder).rglob("checksums.json")
        ).read_text()

    first = saved("miss")
    with monkeypatch.context() as patched:
        patched.setattr(cache, "prepare", lambda *_, **__: pytest.fail("prepared again"))
        assert saved("hit") == first
    monkeypatch.setenv("RECLICK_CACHE", "off")
    assert saved("off") == first
    assert sorted(p.name for p in Path().iterdir()) == [
        "cache",
        "hit",
        "items.csv",
        "log.csv",
        "miss",
        "off",
    ]


@pytest.mark.parametrize("name", ["log.csv", "items.csv"])
def test_a_changed_file_is_never_served_stale(cached, name):
    assert (is_hit(), is_hit()) == (False, True)
    path, before = Path(name), Path(name).stat()
    path.write_text(
        path.read_text()
        .replace("\n12,", "\n13,")
        .replace("c3", "c2")
        .replace("13,c2\n", "12,c4\n", 1)
    )
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert (is_hit(), is_hit()) == (False, True)


def test_other_settings_other_code_and_frames_miss(cached, monkeypatch):
    assert (is_hit(), is_hit(history={"length": 3}), is_hit()) == (False, False, True)
    assert (is_hit(shuffled_events()), is_hit(shuffled_events())) == (False, False)
    monkeypatch.setattr(cache, "_code", lambda: "newer")
    assert not is_hit()


def test_a_file_that_changes_while_it_is_read_is_not_kept(cached, monkeypatch):
    def write_and_change(*arguments):
        cache_entries.write_entry(*arguments)
        Path("log.csv").write_text(Path("log.csv").read_text() + "1,1,1\n")

    monkeypatch.setattr(cache, "write_entry", write_and_change)
    is_hit()
    assert not list(cached.iterdir())


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-999], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]],
)
def test_a_damaged_entry_is_made_again(cached, damage):
    is_hit()
    (entry,) = cached.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (is_hit(), is_hit()) == (False, True)


def test_runs_at_the_same_time_share_one_entry(cached):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(is_hit, ["log.csv"] * 3))
    assert (len(list(cached.iterdir())), is_hit()) == (1, True)


def test_the_entries_used_longest_ago_make_room(cached, monkeypatch):
    is_hit()
    monkeypatch.setenv("RECLICK_CACHE_GB", str(2.5 * next(cached.iterdir()).stat().st_size / 1e9))
    is_hit(split={"seed": 1})
    for name in (dead := f"{'0' * 32}.draft", mine := "notes.txt"):
        (cached / name).touch()
    for path in cached.iterdir():
        os.utime(path, (0, 0))
    (cached / (living := f"{'1' * 32}.draft")).touch()
    assert (is_hit(), is_hit(split={"seed": 2}), is_hit()) == (True, False, True)
    assert [(cached / name).exists() for name in (dead, living, mine)] == [False, True, True]
    assert not is_hit(split={"seed": 1})


@pytest.mark.parametrize("setting", [("RECLICK_CACHE", "log.csv/x"), ("RECLICK_CACHE_GB", "1e-6")])
def test_a_cache_that_cannot_be_written_costs_only_a_warning(cached, monkeypatch, setting):
    make_all_large(monkeypatch)
    monkeypatch.setenv(*setting)
    with pytest.warns(ReclickWarning, match="is not kept in.*RECLICK_CACHE"):
        assert not is_hit()
    assert not list(cached.glob("*"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with warnings.catch_warnings(action="ignore"):
        model = reclick.train(mixed_log(), epochs=1, settings=REQUESTS | {"read.skip_broken": True})
    model.save(folder := tmp_path_factory.mktemp("saved"))
    return folder


def test_predict_reads_no_further_than_it_has_scored_and_keeps_requests_whole(saved, monkeypatch):
    model, log = reclick.load(saved), mixed_log()
    expected = model.predict(log)
    monkeypatch.setattr(scoring_data, "VALUES_A_BLOCK", 100 * 50)
    frames = list(model.predict_blocks([log[:50], log[50:51], log[51:]], carry="request_id"))
    assert len(frames) > 3
    assert all(len(frame) % 3 == 0 for frame in frames)
    np.testing.assert_allclose(pl.concat(frames)["score"], expected, rtol=1e-5)

    late = [log, log.with_columns(price=pl.lit("dear"))]
    blocks = model.predict_blocks(late, settings={"read.skip_broken": False})
    assert len(next(blocks)) == len(frames[0])
    with pytest.raises(InputError, match="dear"):
        list(blocks)


def test_carried_text_stays_text_in_a_spreadsheet(run, saved):
    notes = ["=1+1", "@SUM(A1)", " +cmd", "-2+3", "-2.5", "007", 'a,"b"', None]
    rows = mixed_log().head(8).with_columns(pl.Series("=note", notes), past=pl.concat_list("item"))
    rows.write_parquet("rows.parquet")
    carry = ["--carry", "=note,Item", "--carry", "past"]
    shown = pl.read_csv(run("predict", saved, "rows.parquet", *carry).out.encode())
    assert shown.columns == ["'=note", "Item", "past", "score"]
    assert shown["'=note"].to_list() == [*(f"'{note}" for note in notes[:4]), *notes[4:]]
    assert shown["past"].to_list() == [f"[{item}]" for item in rows["item"]]
    run("predict", saved, "rows.parquet", *carry, "--out", "out.parquet")
    assert pl.read_parquet("out.parquet")["=note"].to_list() == notes
    assert run("predict", saved, "rows.parquet", *carry, "--json").json["carried"]["=note"] == notes
    assert "Did you mean 'item'" in run("predict", saved, "rows.parquet", "--carry", "itme").err
    assert sorted(p.name for p in Path().iterdir()) == ["out.parquet", "rows.parquet"]


def test_predict_scores_each_line_of_standard_input(run, saved, monkeypatch):
    rows = mixed_log().head(5)
    header, *lines = rows.write_csv().splitlines()
    text = "\n".join([header, *lines[:2], "," * header.count(","), "1,2", *lines[2:], ""])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    result = run("predict", saved, "-")
    assert (result.status, "Warning" in result.err) == (0, True), result.err
    scores, expected = pl.read_csv(result.out.encode())["score"], reclick.load(saved).predict(rows)
    np.testing.assert_allclose(np.delete(scores.to_numpy(), [2, 3]), expected, rtol=1e-5)


def test_scored_samples_know_their_own_items_and_any_column_of_the_file():
    events = events_with_taste(600).with_columns(note=pl.col("time") % 7)
    model = reclick.train(events[:400], valid=events[400:500], join=item_table(), epochs=1)
    later, wanted = events[500:], ["item", "category", "note"]
    scored = reclick.api.scoring.score_labelled(model._predictor, later, later, None, wanted)
    items, positive = scored.column("item"), scored.samples.positive
    assert items.filter(positive).equals(later["item"])
    assert not items.filter(~positive).equals(later["item"])
    assert scored.column("category").to_list() == [f"c{item % 10}" for item in items]
    assert scored.column("note").to_list() == np.repeat(later["note"], 2).tolist()


def test_no_rows_give_no_scores_but_a_header(run, saved):
    mixed_log().head(0).write_csv("empty.csv")
    assert run("predict", saved, "empty.csv", "--carry", "item").out == "item,score\n"


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
def test_a_hashed_model_keeps_its_size_through_a_folder_and_an_update(tmp_path):
    events, settings = events_with_taste(900), {"vocabulary.hash_buckets": 20}
    reclick.train(events[:600], epochs=1, settings=settings).save(tmp_path)
    model, new = reclick.load(tmp_path), events[600:].with_columns(pl.col("item") + 1000)
    assert model.predict(new, return_unseen=True)[1] == {"user": 0, "item": 0}
    model.update(new, settings={"vocabulary.evict_after": 1})
    assert model._state.pipeline.encoder.sizes == {"user": 21, "item": 21}
    assert len(model._state.pipeline.log.times) == 900


def test_a_rows_own_list_or_vector_beats_the_tables_unless_it_has_none():
    items = {"item": [1, 2], "tags": [["a"], ["b", "c"]], "image": [[0.5, 1.5], [2.5, 3.5]]}
    log = pl.DataFrame({"item": [1, 2], "label": [0, 1]})
    pipeline = prepared(log, NO_SPLIT, join=pl.DataFrame(items)).pipeline
    own = {"tags": [["z"], [], None, None], "image": [[9.5, 9.5], None, None, None]}
    asked = pl.DataFrame({"item": [1, 1, 2, 3], **own})
    ((rows, _),) = scoring_data.blocks_to_score(pipeline, asked, [], Notices())
    tags, images = (look_up(rows, pipeline.tables, name).series().to_list() for name in own)
    assert tags == [["z"], [], ["b", "c"], None]
    assert images == [[9.5, 9.5], *items["image"], None]
