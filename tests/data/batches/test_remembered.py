import numpy as np
import pytest
from logs import FEW_STEPS, events_with_taste

import reclick
from reclick.data.batches import feed, remembered
from reclick.data.signals.reader import Reader


def test_only_the_very_same_batch_is_answered_from_memory_while_there_is_room():
    asked = []

    def make(rows, items):
        asked.append(len(rows))
        return np.column_stack([rows, items]).astype(np.float32)

    kept = remembered.RememberedBatches(make, room=5)
    batches = [([0, 1], [2, 3]), ([0, 1], [3, 2]), ([4, 5, 6], [0, 0, 0]), ([7], [7])]
    for rows, items in batches * 2:
        numbers = kept(np.array(rows), np.array(items))
        assert numbers.T.tolist() == [rows, items]
        numbers *= 2
    assert asked == [2, 2, 3, 1, 3]


@pytest.mark.parametrize("network", ["dnn", "dcnv2"])
def test_a_search_on_events_reads_fewer_signals_and_gives_the_same_model(monkeypatch, network):
    log, read, counts = events_with_taste(2000, users=40), Reader.__call__, []

    def counted(reader, rows, items):
        counts.append(len(rows))
        return read(reader, rows, items)

    def searched():
        counts.clear()
        options = {"model": network, "epochs": 8, "metric": "auc", "settings": {"catch_up": False}}
        model = reclick.train(log, **options, **FEW_STEPS)
        return sum(counts), [each["valid"] for each in model.summary["passes"]], model.predict(log)

    monkeypatch.setattr(Reader, "__call__", counted)
    fewer, *ours = searched()
    monkeypatch.setattr(remembered, "_MOST_NUMBERS_OF_BATCHES", 0)
    monkeypatch.setattr(feed, "_MOST_NUMBERS_KEPT", 0)
    every, *theirs = searched()
    np.testing.assert_equal(ours, theirs)
    assert fewer < 0.7 * every
