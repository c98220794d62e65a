"""A bank in plain PyTorch: the reference for the kernels, and what runs on CUDA."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from reclick.data.kernels import pack_slices
from reclick.embeddings.bank import (
    ADAGRAD_EPSILON,
    ADAM_EPSILON,
    BETA1,
    BETA2,
    Bank,
    Decay,
    Gradient,
)
from reclick.embeddings.lookup import Pooled, Read
from reclick.embeddings.tables import Table


class TorchBank(Bank):
    def _read(self, read: Read, out: Tensor, field: int) -> None:
        weights, (rows, lengths) = self.tables[read.table].weights, self._tensors(read)
        if read.pooled is None or lengths is None:
            out[:, field] = weights[rows]
        else:
            sums = functional.embedding_bag(rows, weights, lengths.cumsum(0) - lengths, mode="sum")
            out[:, field] = sums * _shares(lengths, read.pooled)

    def _update(self, table: Table, gradients: list[Gradient], rate: float, penalty: float) -> None:
        ids, values = zip(*map(self._by_token, gradients), strict=True)
        rows, places = torch.unique(torch.cat(ids), return_inverse=True)
        gradient = table.weights.new_zeros(len(rows), table.weights.shape[1])
        gradient.index_add_(0, places, torch.cat(values))
        if penalty:
            counts = torch.from_numpy(self._counts(table)).to(self.device)[rows]
            gradient += penalty / counts[:, None] * table.weights[rows]
        if self.settings.optimizer == "adam":
            mean, square = table.state[rows].chunk(2, dim=1)
            mean, square = mean.lerp(gradient, 1 - BETA1), square.lerp(gradient**2, 1 - BETA2)
            table.state[rows] = torch.cat([mean, square], dim=1)
            table.weights[rows] -= rate * mean / (square.sqrt() + ADAM_EPSILON)
        else:
            square = gradient**2
            if self.settings.optimizer == "rowwise-adagrad":
                square = square.mean(dim=1, keepdim=True)
            table.state[rows] += square
            table.weights[rows] -= rate * gradient / (table.state[rows].sqrt() + ADAGRAD_EPSILON)

    def _decay(self, table: Table, rows: NDArray[np.int32], law: Decay) -> None:
        assert table.touched is not None
        # A row that comes twice is given the same value twice.
        at = torch.from_numpy(rows).to(self.device, torch.int64)
        idle = (law.until - table.touched[at]).clamp(min=0)
        factor = (1 - law.staleness * idle).clamp(min=0)
        if law.l2:
            squares = table.state[at][:, -table.weights.shape[1] :]
            factor = factor * torch.where(squares > 0, (-law.l2 * idle / squares.sqrt()).exp(), 1)
        table.weights[at] *= factor
        table.touched[at] = law.now

    def _by_token(self, gradient: Gradient) -> tuple[Tensor, Tensor]:
        rows, lengths = self._tensors(gradient.read)
        values = gradient.values[:, gradient.field]
        if gradient.read.pooled is not None and lengths is not None:
            values = values * _shares(lengths, gradient.read.pooled)
            values = values.repeat_interleave(lengths, dim=0, output_size=len(rows))
        return rows, values

    def _tensors(self, read: Read) -> tuple[Tensor, Tensor | None]:
        """The IDs that are read, row after row, and how many each row pools."""
        ids, lengths = read.ids, None
        if read.pooled is not None:
            ids, offsets = pack_slices(ids, read.pooled.starts, read.pooled.stops)
            lengths = torch.from_numpy(np.diff(offsets)).to(self.device)
        return torch.from_numpy(ids).to(self.device, torch.int64), lengths


def _shares(lengths: Tensor, pooled: Pooled) -> Tensor:
    return lengths.clamp(min=1).float().pow(-pooled.exponent)[:, None]
