"""A GRU along ragged histories. A few rows of like length step together, in the cache.

A state moves towards its candidate by a share of `base` + the token's scale * the update gate,
which covers the plain GRU and both AUGRUs. The backward pass computes the gates again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.jit import helper, inlined, kernel
from reclick.kernels.lanes import FLOAT, LANES, load, splat, store, total
from reclick.kernels.layers import add_columns
from reclick.kernels.matmul import NO_FLOOR, Matrix, multiply
from reclick.kernels.rows import clear_row, from_row, row_at, set_row, sigmoid_of

Array = NDArray[np.float32]
Indices = NDArray[np.int64]
Weights = tuple[Array, Array, Array, Array]
"""On the token, (width, 3 * width); the bias, as one row; the gates' and the candidate's own."""

GROUP = 24
TOKEN, STATE, KEPT, RESET, UPDATE, CANDIDATE, CARRIED, PASSED, FOR_RESET = range(9)
FOR_UPDATE, FOR_CANDIDATE, BLOCKS = range(9, 12)
"""A row of scratch has these, each as wide as the state. `KEPT` is the state times its reset gate,
and from `CARRIED` on they are gradients."""


@kernel
def run(
    weights: Weights,
    rows: tuple[Indices, Indices],
    by_token: tuple[Array, Array, Array],
    base: float,
    scratch: Array,
) -> None:
    """`rows`: starts and lengths, the longest first. `by_token`: tokens, scales, and the states."""
    (starts, lengths), (tokens, scales, states), width = rows, by_token, by_token[0].shape[1]
    for first in range(0, len(starts), GROUP):
        for step in range(lengths[first]):
            count = _gates(weights, rows, first, step, tokens, states, scratch)
            for row in range(count):
                token = starts[first + row] + step
                for at in range(0, width, LANES):
                    place, size = row_at(scratch, row) + at * FLOAT, width - at
                    state = _load(place, STATE, width, size)
                    share = splat(base) + splat(scales[token, 0]) * _load(
                        place, UPDATE, width, size
                    )
                    state += share * (_load(place, CANDIDATE, width, size) - state)
                    store(row_at(states, token) + at * FLOAT, size, state)


@kernel
def run_back(
    weights: Weights,
    transposed: tuple[Array, Array, Array],
    sums: Weights,
    rows: tuple[Indices, Indices],
    by_token: tuple[Array, Array, Array],
    gradients: tuple[Array, Array, Array],
    base: float,
    scratch: Array,
) -> None:
    """`sums` are added to. Of the `gradients` of `by_token`, the last is given."""
    (starts, lengths), (tokens, scales, states), width = rows, by_token, by_token[0].shape[1]
    carried, passed = _block(scratch, CARRIED, width), _block(scratch, PASSED, width)
    for_gates, for_candidate = (
        _block(scratch, FOR_RESET, width),
        _block(scratch, FOR_CANDIDATE, width),
    )
    for first in range(0, len(starts), GROUP):
        for row in range(GROUP):
            clear_row(carried[0] + row * carried[1], width)
        for step in range(lengths[first] - 1, -1, -1):
            count = _gates(weights, rows, first, step, tokens, states, scratch)
            for row in range(count):
                token = starts[first + row] + step
                given, scale = row_at(gradients[2], token), scales[token, 0]
                gradients[1][token, 0] = _through_blend(scratch, row, given, base, scale, width)
            _product(passed, (0, 0), for_candidate, transposed[2], count)
            for row in range(count):
                _through_reset(row_at(scratch, row), width)
            _product(carried, carried, for_gates, transposed[1], count)
            _product(passed, (0, 0), for_gates, transposed[0], count)
            for row in range(count):
                target = row_at(gradients[0], starts[first + row] + step)
                set_row(target, passed[0] + row * passed[1], width, 1)
            _add_outer(sums[0], _block(scratch, TOKEN, width), for_gates, count)
            add_columns(row_at(sums[1], 0), for_gates, count, 3 * width)
            _add_outer(sums[2], _block(scratch, STATE, width), for_gates, count)
            _add_outer(sums[3], _block(scratch, KEPT, width), for_candidate, count)


@helper
def _gates(
    weights: Weights,
    rows: tuple[Indices, Indices],
    first: int,
    step: int,
    tokens: Array,
    states: Array,
    scratch: Array,
) -> int:
    """Fill the scratch up to `CANDIDATE`, for the group's rows that have this step; count them."""
    (starts, lengths), width, count = rows, tokens.shape[1], 0
    while count < min(GROUP, len(starts) - first) and lengths[first + count] > step:
        token, place = starts[first + count] + step, row_at(scratch, count)
        set_row(place + TOKEN * width * FLOAT, row_at(tokens, token), width, 1)
        if step:
            set_row(place + STATE * width * FLOAT, row_at(states, token - 1), width, 1)
        else:
            clear_row(place + STATE * width * FLOAT, width)
        count += 1
    gates, candidate = _block(scratch, RESET, width), _block(scratch, CANDIDATE, width)
    _product(gates, (row_at(weights[1], 0), 0), _block(scratch, TOKEN, width), weights[0], count)
    _product(gates, gates, _block(scratch, STATE, width), weights[2], count)
    for row in range(count):
        for at in range(0, width, LANES):
            place, size = row_at(scratch, row) + at * FLOAT, width - at
            reset = sigmoid_of(_load(place, RESET, width, size))
            _store(place, RESET, width, size, reset)
            _store(place, KEPT, width, size, reset * _load(place, STATE, width, size))
            _store(place, UPDATE, width, size, sigmoid_of(_load(place, UPDATE, width, size)))
    _product(candidate, candidate, _block(scratch, KEPT, width), weights[3], count)
    for row in range(count):
        for at in range(0, width, LANES):
            place, size = row_at(scratch, row) + at * FLOAT, width - at
            half = sigmoid_of(splat(2) * _load(place, CANDIDATE, width, size))
            _store(place, CANDIDATE, width, size, half + half - splat(1))
    return count


@inlined
def _through_blend(
    scratch: Array, row: int, given: int, base: float, scale: Any, width: int
) -> Any:
    """Gives the gradient of the scale."""
    for_scale, one = splat(0), splat(1)
    for at in range(0, width, LANES):
        place, size = row_at(scratch, row) + at * FLOAT, width - at
        slope = _load(place, CARRIED, width, size) + load(given + at * FLOAT, size)
        update, candidate = _load(place, UPDATE, width, size), _load(place, CANDIDATE, width, size)
        moved = slope * (splat(base) + splat(scale) * update)
        gained = slope * (candidate - _load(place, STATE, width, size)) * update
        for_scale += gained
        _store(place, FOR_UPDATE, width, size, gained * splat(scale) * (one - update))
        _store(place, FOR_CANDIDATE, width, size, moved * (one - candidate * candidate))
        _store(place, CARRIED, width, size, slope - moved)
    return total(for_scale)


@inlined
def _through_reset(row: int, width: int) -> None:
    for at in range(0, width, LANES):
        place, size = row + at * FLOAT, width - at
        slope, reset = _load(place, PASSED, width, size), _load(place, RESET, width, size)
        for_reset = slope * _load(place, KEPT, width, size) * (splat(1) - reset)
        _store(place, FOR_RESET, width, size, for_reset)
        _store(place, CARRIED, width, size, _load(place, CARRIED, width, size) + slope * reset)


@inlined
def _product(out: Matrix, start: Matrix, left: Matrix, right: Array, rows: int) -> None:
    shape = rows, right.shape[0], right.shape[1]
    multiply(out, start, (left[0], left[1], FLOAT), from_row(right, 0), shape, NO_FLOOR)


@inlined
def _add_outer(sums: Array, left: Matrix, right: Matrix, rows: int) -> None:
    out, shape = from_row(sums, 0), (sums.shape[0], rows, sums.shape[1])
    multiply(out, out, (left[0], FLOAT, left[1]), right, shape, NO_FLOOR)


@inlined
def _block(scratch: Array, block: int, width: int) -> Matrix:
    return row_at(scratch, 0) + block * width * FLOAT, scratch.shape[1] * FLOAT


@inlined
def _load(place: int, block: int, width: int, size: int) -> Any:
    return load(place + block * width * FLOAT, size)


@inlined
def _store(place: int, block: int, width: int, size: int, value: Any) -> None:
    store(place + block * width * FLOAT, size, value)
