"""Metrics of many rows are worked out in pieces."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from reclick import arrays
from reclick.metrics import pieces, summarize
from reclick.metrics.assessment import assess
from reclick.metrics.bootstrap import deviations
from reclick.metrics.truth import Truth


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
