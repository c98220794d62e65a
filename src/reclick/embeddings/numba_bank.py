"""The CPU bank."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from reclick.data.ragged import Ids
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
from reclick.embeddings.tables import Table


class NumbaBank(Bank):
    def _read(self, table: Table, ids: Ids, exponent: float, out: Tensor, field: int) -> None:
        weights = table.weights.numpy()
        if ids.offsets is None:
            kernels.gather(weights, ids.values, out.numpy(), field)
        else:
            kernels.pool(weights, ids.values, ids.offsets, exponent, out.numpy(), field)

    def _update(self, table: Table, gradients: list[Gradient], rate: float, penalty: float) -> None:
        weights, state = table.weights.numpy(), table.state.numpy()
        most = min(sum(len(gradient.ids.values) for gradient in gradients), len(weights))
        slots = np.full(1 << (2 * most).bit_length(), -1, np.int32)
        rows, count = np.empty(most, np.int32), 0
        all_places = []
        for gradient in gradients:
            places, count = kernels.number_distinct(gradient.ids.values, slots, rows, count)
            all_places.append(places)

        totals = np.zeros((count, weights.shape[1]), np.float32)
        for gradient, places in zip(gradients, all_places, strict=True):
            values, offsets = gradient.values.numpy(), gradient.ids.offsets
            if offsets is None:
                kernels.add_tokens(totals, places, values, gradient.field)
            else:
                kernels.add_pooled(
                    totals, places, offsets, gradient.exponent, values, gradient.field
                )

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
