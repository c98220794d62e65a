"""Made-up data: H at the scale of the MEDA paper's Taobao log, and F at that of Criteo's."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.arrays.ragged import Slices
from reclick.data.batches.samples import Samples
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.roles import Column, Schema
from reclick.data.state.encoder import Encoder, Transforms
from reclick.data.state.settings import DataSettings
from reclick.data.state.vocabulary import Vocabulary

SIZES = {"user": 1_000_000, "item": 4_000_000, "category": 9_407}
LONGEST_HISTORY = 100
FIELDS, FIELD_IDS = 39, 5_600_000


@dataclass(frozen=True)
class Workload:
    pipeline: Pipeline
    samples: Samples
    sizes: dict[str, int]

    @property
    def bytes_of_rows(self) -> int:
        columns = self.samples.by_row.values()
        return sum((each.values if isinstance(each, Slices) else each).nbytes for each in columns)


def with_histories(rows: int, shortest: int = 1, sizes: dict[str, int] = SIZES) -> Workload:
    """Encoded rows of a user, an item and its category, with up to 100 past ones of each."""
    random = np.random.default_rng(0)
    category_of = _skewed(sizes["category"], sizes["item"] + 1, random)
    offsets = np.concatenate([[0], np.cumsum(random.integers(shortest, LONGEST_HISTORY + 1, rows))])
    item, past = (_skewed(sizes["item"], count, random) for count in (rows, offsets[-1]))
    samples = Samples(
        {
            "user": _skewed(sizes["user"], rows, random),
            "item": item,
            "category": category_of[item],
            "item_history": Slices(past, offsets[:-1], offsets[1:]),
            "category_history": Slices(category_of[past], offsets[:-1], offsets[1:]),
        },
        rows=np.arange(rows),
        labels=random.integers(2, size=(rows, 1)).astype(np.float32),
        weights=np.ones(rows, np.float32),
    )
    columns = [Column(name=name, role=name, reason="") for name in sizes]
    columns += [
        Column(name=f"{name}_history", role="list", reason="", history_of=name)
        for name in ("item", "category")
    ]
    schema = Schema(
        columns=tuple(columns), events=False, sequences=(("item_history", "category_history"),)
    )
    return _workload(schema, sizes, samples)


def with_fields(rows: int) -> Workload:
    """Encoded rows of 39 categories, whose numbers of IDs rise evenly on a log scale."""
    random, shares = np.random.default_rng(0), np.geomspace(10, 1_500_000, FIELDS)
    sizes = {f"f{at:02}": round(FIELD_IDS * each / shares.sum()) for at, each in enumerate(shares)}
    samples = Samples(
        {name: _skewed(size, rows, random) for name, size in sizes.items()},
        rows=np.arange(rows),
        labels=random.integers(2, size=(rows, 1)).astype(np.float32),
        weights=np.ones(rows, np.float32),
    )
    columns = tuple(Column(name=name, role="category", reason="") for name in sizes)
    return _workload(Schema(columns=columns, events=False), sizes, samples)


def _workload(schema: Schema, sizes: dict[str, int], samples: Samples) -> Workload:
    vocabularies = {
        name: Vocabulary.from_stored(pl.select(id=pl.int_range(size), count=10, seen=1, since=1))
        for name, size in sizes.items()
    }
    encoder = Encoder(vocabularies, Transforms(buckets={}, scalers={}))
    return Workload(Pipeline(schema, DataSettings(), encoder, {}, None, {}), samples, sizes)


def padded(workload: Workload) -> dict[str, NDArray]:
    """The rows as the peers take them: histories are filled up with 0 on the right."""
    batch = workload.samples.batch(np.arange(rows := len(workload.samples)))
    arrays = {"labels": batch.labels[:, 0]}
    if "user" not in workload.sizes:
        fields = np.stack([batch.ids[name].values for name in workload.sizes], axis=1)
        return arrays | {"fields": fields, "sizes": np.array(list(workload.sizes.values()))}
    for name, (values, offsets, _) in batch.ids.items():
        arrays[name] = values
        if offsets is not None:
            arrays["lengths"] = np.diff(offsets)
            arrays[name] = np.zeros((rows, LONGEST_HISTORY), np.int32)
            arrays[name][np.arange(LONGEST_HISTORY) < arrays["lengths"][:, None]] = values
    return arrays | {f"sizes_{name}": np.array(size) for name, size in workload.sizes.items()}


def _skewed(size: int, count: int, random: np.random.Generator) -> NDArray[np.int32]:
    """IDs from 1 to `size`, the r-th commonest with a chance near r ** -0.8, in no order."""
    names, ids = (
        random.permutation(np.arange(1, size + 1, dtype=np.int32)),
        np.empty(count, np.int32),
    )
    # In pieces, so that making the rows does not set the peak of memory.
    for piece in np.array_split(ids, count // 2**20 + 1):
        piece[:] = names[(size * random.random(len(piece)) ** 5).astype(np.int64)]
    return ids
