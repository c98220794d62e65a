"""The bank under torchrun: TorchRec shards its tables over the ranks, and FBGEMM updates them.

A rank asks once for each distinct ID of its share of a batch, and pools the rows itself. So the
traffic grows with the distinct IDs, not with the histories. Every method is a collective.
"""

import gc
from collections.abc import Iterable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.data import UNKNOWN, Batch
from reclick.embeddings.bank import Slot
from reclick.embeddings.lookup import Lookup
from reclick.embeddings.settings import EmbeddingSettings
from reclick.embeddings.sharded_plan import sharded, table_name
from reclick.embeddings.sharded_tables import Shard, ShardedTables
from reclick.embeddings.tables import Table
from reclick.embeddings.torch_bank import TorchBank
from reclick.ranks import Ranks
from reclick.ranks.group import Group
from reclick.ranks.shares import Share

_WEIGHTS_WORTH_A_COLLECTION = 1 << 22


class ShardedBank(TorchBank):
    def __init__(
        self,
        lookups: Iterable[Lookup],
        sizes: Mapping[str, int],
        settings: EmbeddingSettings,
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        assert isinstance(ranks, Group)
        super().__init__(lookups, sizes, settings, device)
        self._ranks, self._names = ranks, {n: table_name(at) for at, n in enumerate(self.tables)}
        wholes = {self._names[name]: table for name, table in self.tables.items()}
        shapes = tuple((len(each.weights), each.weights.shape[1]) for each in wholes.values())
        if sum(rows * width for rows, width in shapes) > _WEIGHTS_WORTH_A_COLLECTION:
            gc.collect()  # TorchRec's modules refer to each other, so the last bank may linger.
        self._groups = [
            ShardedTables(
                module,
                {name: each for name, each in wholes.items() if each.weights.shape[1] == width},
                ranks.count,
                is_rowwise=settings.optimizer == "rowwise-adagrad",
            )
            for width, module in sharded(shapes, settings.optimizer, device, ranks).items()
        ]
        self._shards = {name: each for group in self._groups for name, each in group.shards.items()}
        self.tables = {name: self._shards[own] for name, own in self._names.items()}
        self._is_training = False

    def catch_up(self, lookups: Mapping[str, Lookup], batch: Batch) -> None:
        """The decay happens in `lookup`, since only then does a rank know which rows are read."""
        self._is_training = True

    def lookup(self, lookups: Mapping[str, Lookup], batch: Batch) -> dict[str, Tensor]:
        is_training, self._is_training = self._is_training, False
        distinct = self._number_ids(lookups, batch)
        self._fetched: dict[str, Tensor] = {}
        for group in self._groups:
            group.ask(distinct)
            if is_training and self.settings.lazy_l2:
                assert isinstance(batch, Share)
                for name, rows in group.asked_for().items():
                    self._shrink(self._shards[name], rows, self.rows_trained + batch.whole)
            with torch.set_grad_enabled(is_training):
                self._fetched |= group.fetch(self.settings.rate * self.rate_factor)
        return super().lookup(lookups, batch)

    def step(
        self, lookups: Mapping[str, Lookup], batch: Batch, gradients: Mapping[str, Tensor | None]
    ) -> None:
        assert isinstance(batch, Share)
        totals = {name: torch.zeros_like(rows) for name, rows in self._fetched.items()}
        for name, parts in self._by_table(lookups, batch, gradients).items():
            for part in parts:
                tokens = self._by_token(self._among_fetched(part))
                totals[self._names[name]].index_add_(0, *tokens)
        for group in self._groups:
            for name, rows in group.asked_for().items() if self.settings.staleness else ():
                if self._shards[name].vocabulary not in self.settings.muted:
                    self._decay_stale(self._shards[name], [rows], batch.whole)
            group.send(totals, batch.share)
        self.steps += 1
        self.rows_trained += batch.whole

    def _number_ids(
        self, lookups: Mapping[str, Lookup], batch: Batch
    ) -> dict[str, NDArray[np.int32]]:
        """Each table's distinct IDs. Notes the place of each column's IDs among them."""
        columns: dict[str, dict[str, NDArray[np.int32]]] = {}
        for lookup in lookups.values():
            for read in lookup.reads(batch):
                columns.setdefault(read.table, {})[read.column] = read.ids
        distinct = {}
        self._places: dict[tuple[str, str], NDArray[np.int32]] = {}
        for table, own in columns.items():
            ids = list(own.values())
            distinct[self._names[table]], at = np.unique(np.concatenate(ids), return_inverse=True)
            places = np.split(at.astype(np.int32), np.cumsum(list(map(len, ids)))[:-1])
            self._places |= {(table, name): each for name, each in zip(own, places, strict=True)}
        return distinct

    def _among_fetched(self, slot: Slot) -> Slot:
        places = self._places[slot.read.table, slot.read.column]
        return slot._replace(read=slot.read._replace(ids=places))

    def _read(self, slots: list[Slot]) -> None:
        super()._read(list(map(self._among_fetched, slots)))

    def _readable(self, table: str) -> Tensor:
        return self._fetched[self._names[table]]

    def _allocate(self, vocabulary: str, rows: int, width: int) -> Table:
        nothing, widths = torch.zeros((), device=self.device), (width, self._state_width(width))
        return Table(vocabulary, *(nothing.expand(rows, each) for each in widths))

    def place_of(self, table: Table) -> tuple[int, Table]:
        assert isinstance(table, Shard)
        return table.first, table.whole

    def _unknown_row(self, table: Table) -> Tensor:
        owned = table.weights[UNKNOWN : UNKNOWN + (self.place_of(table)[0] == 0)]
        return self._ranks.add_up(owned.sum(dim=0))
