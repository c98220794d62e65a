import pytest
import torch

from reclick.embeddings import EmbeddingSettings, Field, Lookup, create_bank, tables


@pytest.mark.parametrize("init", ["uniform", "normal", "glorot"])
def test_a_shard_draws_its_own_rows_of_the_whole_table(monkeypatch, init):
    def bank_of(rows):
        lookup, settings = Lookup((Field("item", "item"),), 4), EmbeddingSettings(init=init)
        return create_bank([lookup], {"item": rows}, settings, torch.device("cpu"))

    monkeypatch.setattr(tables, "_NUMBERS_A_BLOCK", 40)
    (whole := bank_of(35)).reset([1])
    table = whole.tables["main/item"]
    assert len(table.weights.unique(dim=0)) == 35
    for first, rows in ((0, 12), (12, 21), (33, 2)):
        shard = bank_of(rows)
        shard.place_of = lambda _, first=first: (first, table)
        shard.reset([1])
        assert torch.equal(shard.tables["main/item"].weights, table.weights[first : first + rows])
