"""Arithmetic on rows of float32 in memory, by their addresses."""

import math
from typing import Any

import numpy as np

from reclick.jit import inlined
from reclick.kernels.lanes import (
    FLOAT,
    LANES,
    at_least,
    at_most,
    load,
    power_of_two,
    rounded,
    splat,
    store,
    total,
)

_LN2 = math.log(2)
_WIDEST_EXPONENT = 87.0
"""Past it, exp leaves the normal numbers of float32."""


@inlined
def address(array: Any) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@inlined
def row_at(matrix: Any, row: Any) -> int:
    """Every matrix is C-contiguous."""
    return address(matrix) + row * matrix.shape[1] * FLOAT  # type: ignore[no-any-return]


@inlined
def from_row(matrix: Any, row: int) -> tuple[int, int]:
    return row_at(matrix, row), matrix.shape[1] * FLOAT


@inlined
def clear_row(target: int, width: int) -> None:
    for at in range(0, width, LANES):
        store(target + at * FLOAT, width - at, splat(0))


@inlined
def set_row(target: int, source: int, width: int, scale: Any) -> None:
    for at in range(0, width, LANES):
        store(target + at * FLOAT, width - at, load(source + at * FLOAT, width - at) * splat(scale))


@inlined
def add_row(target: int, source: int, width: int, scale: Any) -> None:
    for at in range(0, width, LANES):
        added = load(source + at * FLOAT, width - at) * splat(scale)
        store(target + at * FLOAT, width - at, load(target + at * FLOAT, width - at) + added)


@inlined
def dot(left: int, right: int, width: int) -> Any:
    sums = splat(0)
    for at in range(0, width, LANES):
        sums += load(left + at * FLOAT, width - at) * load(right + at * FLOAT, width - at)
    return total(sums)


@inlined
def exp(x: Any) -> Any:
    """Of a vector: a power of two, times the series of what is left."""
    x = at_most(at_least(x, splat(-_WIDEST_EXPONENT)), splat(_WIDEST_EXPONENT))
    twos = rounded(x * splat(1 / _LN2))
    rest, series = x - twos * splat(_LN2), splat(1 / 720)
    for factor in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + splat(factor)
    return series * power_of_two(twos)


@inlined
def sigmoid_of(x: Any) -> Any:
    return splat(1) / (splat(1) + exp(splat(0) - x))
