"""A bank in plain PyTorch: the reference for the kernels, and what a GPU runs by default.

Every shape in a step is known from the batch's arrays on the host, so none waits for the device.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from reclick.embeddings.bank import Bank, Decay, Slot, Update
from reclick.embeddings.lookup import Pooled
from reclick.embeddings.settings import ADAGRAD_EPSILON, ADAM_EPSILON, BETA1, BETA2
from reclick.embeddings.tables import Table
from reclick.embeddings.transfer import all_to_device, to_device


class _Bags(NamedTuple):
    """The IDs that a read pools, row after row."""

    ids: Tensor
    owner: Tensor
    """The row of each ID."""
    offsets: Tensor
    """Where each row's IDs start."""
    shares: Tensor
    """(rows, 1): what each row's sum is multiplied by."""


class TorchBank(Bank):
    @cached_property
    def _sent_counts(self) -> dict[str, tuple[object, Tensor]]:
        return {}

    def _readable(self, table: str) -> Tensor:
        """The rows that a read's IDs point into."""
        return self.tables[table].weights

    def _read(self, slots: list[Slot]) -> None:
        for read, out, field in slots:
            weights, ids = self._readable(read.table), to_device(read.ids, self.device)
            if read.pooled is None:
                out[:, field] = weights.index_select(0, ids)
            else:
                bags = self._bags(ids, read.pooled)
                sums = functional.embedding_bag(bags.ids, weights, bags.offsets, mode="sum")
                out[:, field] = sums * bags.shares

    def _update(self, updates: list[Update], rate: float) -> None:
        for table, gradients, penalty in updates:
            self._step(table, gradients, rate, penalty)

    def _step(self, table: Table, gradients: list[Slot], rate: float, penalty: float) -> None:
        # Only the device could tell how many IDs are distinct, so repeats keep their places among
        # the sorted IDs. The first place of an ID gets its gradient, and the others add zeros.
        ids, values = map(torch.cat, zip(*map(self._by_token, gradients), strict=True))
        rows = ids.sort().values
        places = torch.searchsorted(rows, ids)
        gradient = torch.zeros_like(values).index_add_(0, places, values)
        is_first = values.new_zeros(len(rows), 1).index_fill_(0, places, 1)
        if penalty:
            pull = penalty * is_first / self.counts_on_device(table).index_select(0, rows)[:, None]
            gradient.addcmul_(pull, table.weights.index_select(0, rows))
        if self.settings.optimizer == "adam":
            state = table.state.index_select(0, rows)
            mean, square = state.chunk(2, dim=1)
            moves = (1 - BETA1) * (gradient - mean), (1 - BETA2) * (gradient**2 - square)
            move = torch.cat(moves, dim=1).mul_(is_first)
            table.state.index_add_(0, rows, move)
            mean, square = state.add_(move).chunk(2, dim=1)
            step = is_first * mean / (square.sqrt() + ADAM_EPSILON)
        else:
            square = gradient**2
            if self.settings.optimizer == "rowwise-adagrad":
                square = square.mean(dim=1, keepdim=True)
            table.state.index_add_(0, rows, square)
            step = gradient / (table.state.index_select(0, rows).sqrt() + ADAGRAD_EPSILON)
        table.weights.index_add_(0, rows, step, alpha=-rate)

    def _decay(self, table: Table, rows: NDArray[np.int32], decay: Decay) -> None:
        assert table.touched is not None
        # A row that comes twice is given the same value twice.
        at = to_device(rows, self.device).long()
        idle = (decay.until - table.touched.index_select(0, at)).clamp(min=0)
        factor = (1 - decay.staleness * idle).clamp(min=0)
        if decay.l2:
            squares = table.state.index_select(0, at)[:, -table.weights.shape[1] :]
            factor = factor * (-decay.l2 * idle / squares.sqrt()).exp().masked_fill(squares <= 0, 1)
        table.weights.index_copy_(0, at, table.weights.index_select(0, at) * factor)
        table.touched.index_fill_(0, at, decay.now)

    def _by_token(self, gradient: Slot) -> tuple[Tensor, Tensor]:
        ids, values = to_device(gradient.read.ids, self.device), gradient.values[:, gradient.field]
        if gradient.read.pooled is None:
            return ids, values
        bags = self._bags(ids, gradient.read.pooled)
        return bags.ids, (values * bags.shares).index_select(0, bags.owner)

    def _bags(self, ids: Tensor, pooled: Pooled) -> _Bags:
        sizes = pooled.stops - pooled.starts
        firsts, count = np.cumsum(sizes) - sizes, int(sizes.sum())
        weights = np.maximum(sizes, 1).astype(np.float32)[:, None] ** -pooled.exponent
        arrays = sizes, firsts.astype(np.int32), pooled.starts - firsts, weights
        lengths, offsets, shifts, shares = all_to_device(arrays, self.device)
        owner = torch.repeat_interleave(lengths, output_size=count)
        places = torch.arange(count, device=self.device) + shifts.index_select(0, owner)
        return _Bags(ids.index_select(0, places), owner, offsets, shares)

    def counts_on_device(self, table: Table) -> Tensor:
        """They are sent again only when the bank is given new ones."""
        source, sent = self._sent_counts.get(table.vocabulary, (None, None))
        if sent is None or source is not self.counts:
            sent = to_device(self._counts(table), self.device)
            self._sent_counts[table.vocabulary] = self.counts, sent
        return sent
