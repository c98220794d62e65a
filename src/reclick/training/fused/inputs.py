"""Where a network's inputs lie in a row, and how a run of batches is read into them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.data import Batch
from reclick.embeddings import Bank, Field, Lookup
from reclick.kernels import reads
from reclick.kernels.lanes import FLOAT
from reclick.networks.deepfm import DeepFM
from reclick.networks.dnn import DNN


class Source(NamedTuple):
    """One field of a lookup, and where its answer begins in a row."""

    lookup: Lookup
    field: Field
    column: int

    @property
    def table(self) -> str:
        return self.lookup.table(self.field)

    @property
    def is_linear(self) -> bool:
        return self.lookup.space != "main"


@dataclass
class InputPlan:
    """Embeddings come first, then the dense inputs. Those of muted tables are 0, and left out."""

    sources: list[Source] = field(default_factory=list)
    products: list[tuple[int, int, int, int]] = field(default_factory=list)
    machine: list[int] = field(default_factory=list)
    embedded: int = 0
    linear: int = 0
    """How many first-order weights a row reads."""
    places: list[int] = field(default_factory=list)
    """For each column, the one that it has in the network's own input."""

    @classmethod
    def of(cls, network: DNN | DeepFM, muted: Collection[str]) -> "InputPlan":
        plan, dim, fields = cls(), network.layout.dim, network.lookups["fields"]
        columns = {
            each: plan._add(fields, each, at * dim)
            for at, each in enumerate(fields.fields)
            if each.vocabulary not in muted
        }
        dense = len(fields.fields) * dim
        place = dense + network.layout.dense
        if isinstance(network, DeepFM):
            plan.machine, plan.linear = list(columns.values()), len(columns)
            lookup = network.lookups["first_order"]
            plan.sources += (Source(lookup, each, at) for at, each in enumerate(columns))
        for name, candidates in network.features.views if isinstance(network, DNN) else ():
            view, has_products = network.lookups[name], candidates in network.lookups
            width = len(view.fields) * dim
            for at, each in enumerate(view.fields):
                if each.vocabulary not in muted:
                    pooled = plan._add(view, each, place + at * dim)
                    if has_products:
                        candidate = columns[network.lookups[candidates].fields[at]]
                        product = plan._take(place + width + at * dim, dim)
                        plan.products.append((product, pooled, candidate, dim))
            place += width * (1 + has_products)
        plan.embedded = plan._take(dense, network.layout.dense)
        plan.sources.sort(key=lambda each: (each.table, each.field.name))
        return plan

    def _add(self, lookup: Lookup, each: Field, place: int) -> int:
        self.sources.append(Source(lookup, each, self._take(place, lookup.width)))
        return self.sources[-1].column

    def _take(self, place: int, width: int) -> int:
        self.places += range(place, place + width)
        return len(self.places) - width

    def reads(
        self, bank: Bank, batch: Batch, bounds: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], list[Any]]:
        """(steps, reads, columns), without where the answers go; and the arrays that it names."""
        found = np.zeros((len(bounds) - 1, len(self.sources), reads.HALVES + 1), np.int64)
        alive: list[Any] = []
        firsts, sizes = bounds[:-1], np.diff(bounds)
        for at, source in enumerate(self.sources):
            given = batch.ids[source.field.name]
            read, row = source.lookup.read(source.field, given), found[:, at]
            alive.append(ids := np.ascontiguousarray(read.ids, np.int32))
            tokens = bounds
            if read.pooled is not None:
                assert given.offsets is not None
                lists = firsts if given.owners is None else given.owners[firsts]
                tokens = np.append(given.offsets[lists], len(ids))
                before = np.repeat(tokens[:-1], sizes)
                alive += (slices := [each.astype(np.int64) - before for each in read.pooled[:2]])
                row[:, reads.STARTS], row[:, reads.STOPS] = (
                    e.ctypes.data + 8 * firsts for e in slices
                )
                row[:, reads.HALVES] = round(2 * read.pooled.exponent)
            row[:, reads.IDS] = ids.ctypes.data + FLOAT * tokens[:-1]
            row[:, reads.TOKENS], row[:, reads.ROWS] = np.diff(tokens), sizes
            row[:, reads.TABLE] = bank.tables[source.table].weights.data_ptr()
            row[:, reads.WIDTH] = source.lookup.width
        return found, alive
