"""A stack of linear layers, laid out for the kernels."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.jit import kernel
from reclick.kernels.lanes import FLOAT
from reclick.kernels.layers import Plan

Array = NDArray[np.float32]

_LINE = 16
"""The numbers in a cache line."""
OPERATIONS_A_SECOND = 5e10


def can_fuse(*tensors: Tensor) -> bool:
    """Kernels read plain float32 memory, which tracers and mixed precision do not offer."""
    return (
        not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        and not torch.is_autocast_enabled("cpu")
        and all(
            type(each) in (Tensor, torch.nn.Parameter)
            and each.is_cpu
            and each.dtype == torch.float32
            for each in tensors
        )
    )


class Stack:
    """It holds the tensors whose addresses its plans give away."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        """`parameters` are each layer's weights, (outputs, inputs), and its bias."""
        self._parameters = [each.contiguous() for each in parameters]
        self._weights, self._biases = self._parameters[::2], self._parameters[1::2]
        self._transposed = [transposed(each) for each in self._weights]
        self._columns = _starts([len(each) for each in self._weights[:-1]])
        self._places = _starts([each.numel() for each in parameters])
        self.outputs = len(self._weights[-1])
        self.hidden_width = self._columns[-1] | _LINE
        """An odd number of cache lines, so that the rows of a block do not evict each other."""
        self.seconds_a_row = 2 * self._places[-1] / OPERATIONS_A_SECOND

    def plan(self, gradients: Tensor | None = None) -> Plan:
        """`gradients` is one row of `new_gradients`."""
        first = 0 if gradients is None else gradients.data_ptr()
        layers = zip(self._weights, self._transposed, self._biases, strict=True)
        rows = [
            (
                *reversed(tensors[0].shape),
                self._columns[at] * FLOAT,
                *(each.data_ptr() for each in tensors),
                *(first + place * FLOAT for place in self._places[2 * at : 2 * at + 2]),
            )
            for at, tensors in enumerate(layers)
        ]
        return np.array(rows, np.int64)

    def new_gradients(self, shares: int) -> Tensor:
        """Each thread adds to a row of its own."""
        return self._weights[0].new_zeros(shares, self._places[-1])

    def gradients(self, shares: Tensor) -> list[Tensor]:
        """One for each parameter."""
        total = shares[0]
        for share in shares[1:]:
            total += share
        return [
            total[place : place + each.numel()].view(each.shape)
            for each, place in zip(self._parameters, self._places, strict=False)
        ]


def as_arrays(*tensors: Tensor) -> Any:
    return tuple(each.detach().numpy() for each in tensors)


def scratch(*shape: int) -> Array:
    """Zeros aligned to a cache line, as NumPy's own are not."""
    return torch.zeros(shape, dtype=torch.float32, device="cpu").numpy()


def transposed(matrix: Tensor) -> Tensor:
    """Several times as fast as PyTorch's copy."""
    result = matrix.new_empty(matrix.shape[::-1])
    _transpose(matrix.detach().numpy(), result.numpy())
    return result


@kernel
def _transpose(source: Array, target: Array) -> None:
    for first in range(0, len(source), _LINE):
        count = min(_LINE, len(source) - first)
        for column in range(source.shape[1]):
            for row in range(np.uint64(first), np.uint64(first + count)):
                target[column, row] = source[row, column]


def _starts(sizes: list[int]) -> list[int]:
    return [0, *accumulate(-(-size // _LINE) * _LINE for size in sizes)]
