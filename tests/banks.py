"""Small banks, and batches to train them on."""

import numpy as np
import torch

from reclick.arrays.ragged import Ids
from reclick.data.batches.samples import Batch
from reclick.embeddings import EmbeddingSettings, Field, Lookup

CPU = torch.device("cpu")
USER, ITEM, PAST = Field("user", "user"), Field("item", "item"), Field("past", "item")


def all_lookups(width):
    return {
        "fields": Lookup((USER, ITEM, PAST), width),
        "sum": Lookup((PAST,), width, "sum"),
        "sqrt": Lookup((PAST,), width, "sqrt"),
        "newest": Lookup((PAST,), width, "sqrt", newest=2),
        "tokens": Lookup((PAST,), width, None),
        "first_order": Lookup((ITEM, PAST), 1, space="first_order"),
    }


def batch_of(**ids):
    size = len(next(iter(ids.values())).values)
    empty = np.empty((size, 0), np.float32)
    return Batch(size, ids, empty, empty, np.ones(size, np.float32))


def random_batch(random, size=64, longest=6):
    offsets = np.concatenate([[0], np.cumsum(random.integers(longest + 1, size=size))])
    return batch_of(
        user=Ids(random.integers(5000, size=size, dtype=np.int32)),
        item=Ids(random.integers(30, size=size, dtype=np.int32)),
        past=Ids(random.integers(30, size=offsets[-1], dtype=np.int32), offsets),
    )


def fresh(kind, lookups, device=CPU, **settings):
    bank = kind(lookups.values(), {"user": 5000, "item": 40}, EmbeddingSettings(**settings), device)
    bank.reset([0])
    bank.pass_rows, bank.batch_rows = 640, 64
    return bank


def train_step(bank, lookups, batch, seed=0):
    bank.catch_up(lookups, batch)
    answers, generator = bank.lookup(lookups, batch), torch.Generator().manual_seed(seed)
    gradients = {
        n: torch.randn(a.shape, generator=generator).to(bank.device) for n, a in answers.items()
    }
    bank.step(lookups, batch, gradients)
    return answers, gradients
