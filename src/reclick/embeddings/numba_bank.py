"""The CPU bank."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from reclick.embeddings import kernels
from reclick.embeddings.bank import (
    ADAGRAD_EPSILON,
    ADAM_EPSILON,
    BETA1,
    BETA2,
    Bank,
    Decay,
    Gradient,
)
from reclick.embeddings.lookup import Read
from reclick.embeddings.tables import Table, aligned_zeros


class NumbaBank(Bank):
    _totals = aligned_zeros(0, 1)
    """Reused from step to step, since fresh memory costs a page fault for every 64 rows."""

    def _read(self, read: Read, out: Tensor, field: int) -> None:
        weights = self.tables[read.table].weights.numpy()
        if read.pooled is None:
            kernels.gather(weights, read.ids, *_flat(out), field)
        else:
            kernels.pool(weights, read.ids, *read.pooled, *_flat(out), field)

    def _update(self, table: Table, gradients: list[Gradient], rate: float, penalty: float) -> None:
        weights, state = table.weights.numpy(), table.state.numpy()
        columns = {gradient.read.column: gradient.read.ids for gradient in gradients}
        most = min(sum(map(len, columns.values())), len(weights))
        slots = np.full(1 << (2 * most).bit_length(), -1, np.int32)
        rows, count, places = np.empty(most, np.int32), 0, {}
        for column, ids in columns.items():
            places[column], count = kernels.number_distinct(ids, slots, rows, count)

        totals = self._zeroed_totals(count, weights.shape[1])
        for gradient in gradients:
            read, source = gradient.read, (*_flat(gradient.values), gradient.field)
            if read.pooled is None:
                kernels.add_tokens(totals, places[read.column], *source)
            else:
                kernels.add_pooled(totals, places[read.column], *read.pooled, *source)

        if penalty:
            kernels.add_penalty(totals, weights, rows[:count], self._counts(table), penalty)
        arguments = (weights, state, rows[:count], totals, rate)
        match self.settings.optimizer:
            case "rowwise-adagrad":
                kernels.rowwise_adagrad(*arguments, ADAGRAD_EPSILON)
            case "adagrad":
                kernels.adagrad(*arguments, ADAGRAD_EPSILON)
            case "adam":
                kernels.adam(*arguments, ADAM_EPSILON, (BETA1, BETA2))

    def _decay(self, table: Table, rows: NDArray[np.int32], law: Decay) -> None:
        assert table.touched is not None
        arrays = table.weights.numpy(), table.state.numpy(), table.touched.numpy()
        kernels.decay(*arrays, rows, *law)

    def _zeroed_totals(self, count: int, width: int) -> NDArray[np.float32]:
        if self._totals.size < count * width:
            self._totals = aligned_zeros(2 * count * width, 1)
        totals = self._totals[: count * width].reshape(count, width)
        totals.fill(0)
        return totals


def _flat(values: Tensor) -> tuple[NDArray[np.float32], int]:
    """(rows, fields, width) as a matrix, and the number of fields."""
    return values.numpy().reshape(-1, values.shape[2]), values.shape[1]
