"""A network's weights and Adam's moments, copied into the layout that the compiled steps need."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from reclick.embeddings.tables import aligned_zeros
from reclick.kernels.lanes import FLOAT, LANES
from reclick.kernels.steps.plan import Net
from reclick.kernels.steps.rows import ACROSS
from reclick.networks.deepfm import DeepFM
from reclick.networks.dnn import DNN
from reclick.networks.layers import MLP, plain_layers
from reclick.training.fused.inputs import InputPlan

Matrix = NDArray[np.float32]

_LINE = 16
"""The numbers in a cache line."""


def mlp_of(network: DNN | DeepFM) -> MLP:
    mlp = network.head if isinstance(network, DNN) else network.deep
    assert isinstance(mlp, MLP)
    return mlp


class Layers:
    """Each row of weights is aligned, and ends in its bias. `write_back` updates the network."""

    def __init__(
        self, network: DNN | DeepFM, moments: Mapping[str, Tensor], inputs: InputPlan, shares: int
    ) -> None:
        self._inputs, self._shares, self._dim = inputs, shares, network.layout.dim
        names = {id(each): name for name, each in network.named_parameters()}
        parameters = plain_layers(list(mlp_of(network)))[0]
        self._weights: list[Matrix] = []
        """For each layer: the weights, the two moments and the slopes."""
        self._copies: list[tuple[Matrix, Any, Matrix]] = []
        self.counters = [moments[f"{names[id(each)]}/step"] for each in parameters]

        def own(parameter: Tensor) -> Iterator[Matrix]:
            yield parameter.detach().numpy()
            for key in ("exp_avg", "exp_avg_sq"):
                yield moments[f"{names[id(parameter)]}/{key}"].numpy()

        self._widths = [len(inputs.places), *(len(each) for each in parameters[::2])]
        for at, (weights, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            width, columns = (
                self._widths[at],
                _runs(inputs.places if not at else range(weights.shape[1])),
            )
            self._weights.append(four := _stacked(4, len(weights), _stride(width)))
            for copy, matrix, vector in zip(four, own(weights), own(bias), strict=False):
                self._copies += ((matrix, (..., theirs), copy[:, ours]) for ours, theirs in columns)
                self._copies.append((vector, ..., copy[:, width]))
        self._dense = _stacked(4, 1, -(-network.layout.dense // LANES) * LANES)
        if isinstance(network, DeepFM):
            dense = network.first_order.dense_weights
            self.counters.append(moments[f"{names[id(dense)]}/step"])
            for copy, matrix in zip(self._dense, own(dense), strict=False):
                self._copies.append((matrix, (..., 0), copy[0, : len(matrix)]))
        for whole, part, copy in self._copies:
            copy[...] = whole[part]
        self.size = sum(each[0].size for each in self._weights)
        self._rows = 0

    def write_back(self, steps: int) -> None:
        for whole, part, copy in self._copies:
            whole[part] = copy
        for counter in self.counters:
            counter += steps

    def net(self, rows: int) -> Net:
        """With room for the values of a batch of so many rows."""
        if rows > self._rows:
            self._rows = -(-rows // ACROSS) * ACROSS
            self._net = self._with_room(self._rows)
        return self._net

    def _with_room(self, rows: int) -> Net:
        inputs, strides = self._inputs, [_stride(width) for width in self._widths]
        values, gradients = ([aligned_zeros(rows, each) for each in strides] for _ in range(2))
        spare = -(-self._dim // ACROSS) + 1
        across = aligned_zeros(self._shares, (sum(strides) + spare) * ACROSS)
        for at, width in enumerate(self._widths[:-1]):
            values[at][:, width] = 1
            across.reshape(self._shares, -1, ACROSS)[:, sum(strides[:at]) + width] = 1
        linear = _stacked(2, rows, inputs.linear)
        self._alive = values, gradients, linear
        layers = [
            (
                *(self._widths[at] + 1, self._widths[at + 1], strides[at] * FLOAT),
                *(each.ctypes.data for each in (*four, values[at], gradients[at + 1])),
                strides[at + 1] * FLOAT,
            )
            for at, four in enumerate(self._weights)
        ]
        terms = [inputs.linear, *(each.ctypes.data for each in (*linear, self._dense))]
        return Net(
            np.array(layers, np.int64),
            gradients[0].ctypes.data,
            inputs.embedded,
            np.array(inputs.products, np.int64).reshape(-1, 4),
            np.array(inputs.machine, np.int64),
            self._dim,
            np.array(terms, np.int64),
            across,
        )


def _stride(width: int) -> int:
    """With room for the 1. An odd number of cache lines keeps rows from evicting each other."""
    return (width // _LINE + 1 | 1) * _LINE


def _stacked(count: int, rows: int, width: int) -> Matrix:
    return aligned_zeros(count * rows, width).reshape(count, rows, width)


def _runs(places: Any) -> list[tuple[slice, slice]]:
    """Each stretch of neighbouring `places`: where it is among them, and what it holds."""
    places = np.asarray(places)
    starts = np.flatnonzero(np.diff(places, prepend=-2) != 1).tolist()
    ends = zip(starts, [*starts[1:], len(places)], strict=False)
    return [(slice(a, b), slice(places[a], places[a] + b - a)) for a, b in ends]
