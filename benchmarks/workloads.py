"""Made-up data at the scale of the MEDA paper's Taobao log."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.encoder import Encoder, Transforms
from reclick.data.pipeline import DataSettings, Pipeline
from reclick.data.ragged import Slices
from reclick.data.samples import Samples
from reclick.data.schema import Column, Schema
from reclick.data.vocabulary import Vocabulary

SIZES = {"user": 1_000_000, "item": 4_000_000, "category": 9_407}
LONGEST_HISTORY = 100


@dataclass(frozen=True)
class Workload:
    pipeline: Pipeline
    samples: Samples


def with_histories(rows: int, shortest: int = 1) -> Workload:
    """Encoded rows of a user, an item and its category, with up to 100 past ones of each."""
    random = np.random.default_rng(0)
    category_of = _skewed(SIZES["category"], SIZES["item"] + 1, random)
    offsets = np.concatenate([[0], np.cumsum(random.integers(shortest, LONGEST_HISTORY + 1, rows))])
    item, past = (_skewed(SIZES["item"], count, random) for count in (rows, offsets[-1]))
    samples = Samples(
        {
            "user": _skewed(SIZES["user"], rows, random),
            "item": item,
            "category": category_of[item],
            "item_history": Slices(past, offsets[:-1], offsets[1:]),
            "category_history": Slices(category_of[past], offsets[:-1], offsets[1:]),
        },
        rows=np.arange(rows),
        labels=random.integers(2, size=(rows, 1)).astype(np.float32),
        weights=np.ones(rows, np.float32),
    )
    columns = [Column(name=name, role=name, reason="") for name in SIZES]
    columns += [
        Column(name=f"{name}_history", role="list", reason="", history_of=name)
        for name in ("item", "category")
    ]
    schema = Schema(
        columns=tuple(columns), events=False, sequences=(("item_history", "category_history"),)
    )
    vocabularies = {
        name: Vocabulary.from_stored(pl.select(id=pl.int_range(size), count=10, seen=1, since=1))
        for name, size in SIZES.items()
    }
    encoder = Encoder(vocabularies, Transforms(buckets={}, scalers={}))
    return Workload(Pipeline(schema, DataSettings(), encoder, {}, None), samples)


def _skewed(size: int, count: int, random: np.random.Generator) -> NDArray[np.int32]:
    """IDs from 1 to `size`, the r-th commonest with a chance near r ** -0.8, in no order."""
    ranks = (size * random.random(count) ** 5).astype(np.int64)
    return (random.permutation(size)[ranks] + 1).astype(np.int32)
