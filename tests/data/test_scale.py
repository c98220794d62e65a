"""Large data takes the path of small data."""

import errno

import numpy as np
import polars as pl
import pytest
from large import REQUESTS, make_all_large, mixed_log, shuffled_events
from logs import FEW_STEPS, events_with_taste, item_table

import reclick
from reclick import InputError, arrays
from reclick.data.store.builders import IdColumnBuilder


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


def test_a_full_scratch_disk_is_named(monkeypatch, clicks):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    make_all_large(monkeypatch)
    monkeypatch.setattr(arrays, "write", full)
    with pytest.raises(InputError, match=r"No space left on device.*RECLICK_CACHE"):
        reclick.inspect(clicks)


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
def test_a_hashed_model_keeps_its_size_through_a_folder_and_an_update(tmp_path):
    events, settings = events_with_taste(900), {"vocabulary.hash_buckets": 20}
    reclick.train(events[:600], epochs=1, settings=settings).save(tmp_path)
    model, new = reclick.load(tmp_path), events[600:].with_columns(pl.col("item") + 1000)
    assert model.predict(new, return_unseen=True)[1] == {"user": 0, "item": 0}
    model.update(new, settings={"vocabulary.evict_after": 1})
    assert model._state.pipeline.encoder.sizes == {"user": 21, "item": 21}
    assert len(model._state.pipeline.log.times) == 900
