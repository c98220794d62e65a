"""A bank in plain PyTorch: the reference for the kernels, and what runs on CUDA."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from reclick.data.ragged import Ids
from reclick.embeddings.bank import (
    ADAGRAD_EPSILON,
    ADAM_EPSILON,
    BETA1,
    BETA2,
    Bank,
    Decay,
    Gradient,
)
from reclick.embeddings.tables import Table


class TorchBank(Bank):
    def _read(self, table: Table, ids: Ids, exponent: float, out: Tensor, field: int) -> None:
        rows, offsets = self._tensors(ids)
        if offsets is None:
            out[:, field] = table.weights[rows]
        else:
            sums = functional.embedding_bag(rows, table.weights, offsets[:-1], mode="sum")
            out[:, field] = sums * _shares(offsets, exponent)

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
        rows, offsets = self._tensors(gradient.ids)
        values = gradient.values[:, gradient.field]
        if offsets is not None:
            values = values * _shares(offsets, gradient.exponent)
            values = values.repeat_interleave(offsets.diff(), dim=0, output_size=len(rows))
        return rows, values

    def _tensors(self, ids: Ids) -> tuple[Tensor, Tensor | None]:
        offsets = None if ids.offsets is None else torch.from_numpy(ids.offsets).to(self.device)
        return torch.from_numpy(ids.values).to(self.device, torch.int64), offsets


def _shares(offsets: Tensor, exponent: float) -> Tensor:
    return offsets.diff().clamp(min=1).float().pow(-exponent)[:, None]
