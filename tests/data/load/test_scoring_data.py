"""Rows to score are read in blocks."""

import io
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from large import REQUESTS, mixed_log
from logs import NO_SPLIT, events_with_taste, item_table, prepared

import reclick
from reclick import InputError
from reclick.data.load import scoring_data
from reclick.data.schema.notices import Notices
from reclick.data.state.tables import look_up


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
