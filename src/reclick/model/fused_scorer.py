"""The compiled twin of a lookup and `DNN.forward`, for scoring on a CPU."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reclick.data import Batch
from reclick.embeddings import Bank, Field, Lookup
from reclick.embeddings.numba_bank import Addresses, NumbaBank
from reclick.embeddings.tables import aligned_zeros
from reclick.kernels.lanes import FLOAT, HAS_AVX2
from reclick.kernels.scoring import BLOCK, Flat, score
from reclick.kernels.stack import Stack, can_fuse
from reclick.kernels.threads import pieces_for, run_all
from reclick.networks import Network
from reclick.networks.dnn import DNN
from reclick.networks.layers import plain_layers

_FEWEST_ROWS_TO_FOLD = 8
"""For each history. Folding one costs about as much as it saves four rows."""
_TO_WAKE = 1e-3
"""Between requests the other threads sleep. Fewer seconds of work are not worth waking them."""
_LINE = 16
_UNFOLDED = np.empty(0, np.int64)


class FusedScorer:
    """It copies the network's weights, so it is good until the next step of training."""

    def __init__(self, network: DNN, bank: Bank) -> None:
        parameters, self._sigmoid = plain_layers(list(network.head))
        self._bank, self._stack, self._units = bank, Stack(parameters), len(parameters[0])
        self._plan, self._width = self._stack.plan(), network.features.width
        dim, lookups = network.layout.dim, network.lookups
        columns = {each: at * dim for at, each in enumerate(lookups["fields"].fields)}
        self._fields = [(lookups["fields"], each, at) for each, at in columns.items()]
        self._embedded = len(columns) * dim
        self._own_width = place = self._embedded + network.layout.dense
        self._pooled: list[tuple[Lookup, Field, int]] = []
        views = []
        for name, candidates in network.features.views:
            view, has_products = lookups[name], candidates in lookups
            width = len(view.fields) * dim
            for at, each in enumerate(view.fields):
                self._pooled.append((view, each, column := place + at * dim))
                candidate = columns[lookups[candidates].fields[at]] if has_products else 0
                views.append((column, column + width if has_products else -1, candidate))
            place += width * (1 + has_products)
        self._views = np.array(views, np.int64).reshape(-1, 3)

    @classmethod
    def of(cls, network: Network[Any], bank: Bank) -> "FusedScorer | None":
        """None unless it gives what the network itself would."""
        if not (HAS_AVX2 and type(network) is DNN and type(bank) is NumbaBank):
            return None
        parameters, _ = plain_layers(list(network.head))
        has_hooks = any(e._forward_hooks or e._forward_pre_hooks for e in (network, network.head))
        is_plain = parameters and can_fuse(*parameters) and not has_hooks
        return cls(network, bank) if is_plain else None

    def __call__(self, batch: Batch) -> Tensor:
        """(rows, outputs)"""
        if self._embedded + batch.dense.shape[1] != self._own_width:
            raise ValueError(f"This network does not take {batch.dense.shape[1]} dense inputs.")
        owners = self._owners(batch)
        fields = self._reads(self._fields, batch, each_list_once=False)
        pooled = self._reads(self._pooled, batch, each_list_once=len(owners) > 0)
        dense = np.require(batch.dense, np.float32, ["C", "W"])
        flat = Flat(fields.reads, pooled.reads, self._views, dense, self._embedded, owners)
        out = np.empty((batch.size, self._stack.outputs), np.float32)
        seconds = batch.size * self._stack.seconds_a_row
        count = min(pieces_for(seconds), batch.size // BLOCK + 1) if seconds > _TO_WAKE else 1
        ends = pairwise(batch.size * at // count for at in range(count + 1))
        run_all([partial(self._score, flat, *each, out) for each in ends], count)
        return torch.from_numpy(out)

    def _score(self, flat: Flat, first: int, end: int, out: np.ndarray) -> None:
        # An odd number of cache lines keeps the rows of a block from evicting each other.
        x = aligned_zeros(BLOCK, (-(-self._width // _LINE) | 1) * _LINE)
        hidden = aligned_zeros(BLOCK, self._stack.hidden_width)
        folded = aligned_zeros(1 + self._own_width if len(flat.owners) else 0, self._units)
        score(self._plan, flat, first, end, x, hidden, folded, out, self._sigmoid)

    def _owners(self, batch: Batch) -> np.ndarray:
        """Each row's history, if all histories are shared alike and by enough rows to be folded."""
        found = [batch.ids[field.name].owners for _, field, _ in self._pooled]
        if not (found and batch.size) or (first := found[0]) is None:
            return _UNFOLDED
        are_alike = all(each is first for each in found)
        return first if are_alike and batch.size > _FEWEST_ROWS_TO_FOLD * first[-1] else _UNFOLDED

    def _reads(
        self, sources: list[tuple[Lookup, Field, int]], batch: Batch, each_list_once: bool
    ) -> Addresses:
        found = Addresses()
        for lookup, field, column in sources:
            ids = batch.ids[field.name]
            read = lookup.read(field, ids._replace(owners=None) if each_list_once else ids)
            found.add(self._bank.tables[read.table], read, column * FLOAT)
        return found
