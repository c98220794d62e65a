"""Numba kernels that read and update only the rows of a batch.

Rows lie scattered over tables far larger than the cache, so each loop asks for the rows that it
will need a little later.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from reclick.jit import kernel

Array = NDArray[Any]

_AHEAD = 12
_GOLDEN_RATIO = 2654435761


def _prefetch_row(_context: Any, matrix: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        indices = [context.cast(builder, arguments[1], row, types.intp), cgutils.intp_t(0)]
        address = cgutils.get_item_pointer(context, builder, matrix, array, indices)
        int32 = ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0")
        for_reading, keep_cached, data_cache = int32(0), int32(3), int32(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, keep_cached, data_cache])
        return context.get_dummy_value()

    return types.void(matrix, row), generate


_prefetch = intrinsic(_prefetch_row)


@kernel
def gather(weights: Array, ids: Array, out: Array, field: int) -> None:
    for token in range(len(ids)):
        _prefetch(weights, ids[min(token + _AHEAD, len(ids) - 1)])
        row = ids[token]
        for k in range(weights.shape[1]):
            out[token, field, k] = weights[row, k]


@kernel
def pool(
    weights: Array, ids: Array, offsets: Array, exponent: float, out: Array, field: int
) -> None:
    width = weights.shape[1]
    total = np.empty(width, np.float32)
    for sample in range(len(offsets) - 1):
        start, stop = offsets[sample], offsets[sample + 1]
        total[:] = 0
        for token in range(start, stop):
            _prefetch(weights, ids[min(token + _AHEAD, len(ids) - 1)])
            row = ids[token]
            for k in range(width):
                total[k] += weights[row, k]
        share = np.float32(max(stop - start, 1) ** -exponent)
        for k in range(width):
            out[sample, field, k] = total[k] * share


@kernel
def number_distinct(ids: Array, slots: Array, rows: Array, count: int) -> tuple[Array, int]:
    """Give each ID its place in `rows`, appending new ones after the first `count`.

    `slots` is an open-addressing hash table of places, -1 where free. Its length is a power of
    two that follows the batch, so the work does not grow with the embedding table.
    """
    places = np.empty(len(ids), np.int32)
    mask = len(slots) - 1
    for token in range(len(ids)):
        row = ids[token]
        slot = (np.int64(row) * _GOLDEN_RATIO >> 15) & mask
        while slots[slot] >= 0 and rows[slots[slot]] != row:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], rows[count] = count, row
            count += 1
        places[token] = slots[slot]
    return places, count


@kernel
def add_tokens(totals: Array, places: Array, gradient: Array, field: int) -> None:
    for token in range(len(places)):
        place = places[token]
        for k in range(totals.shape[1]):
            totals[place, k] += gradient[token, field, k]


@kernel
def add_pooled(
    totals: Array, places: Array, offsets: Array, exponent: float, gradient: Array, field: int
) -> None:
    width = totals.shape[1]
    each = np.empty(width, np.float32)
    for sample in range(len(offsets) - 1):
        start, stop = offsets[sample], offsets[sample + 1]
        share = np.float32(max(stop - start, 1) ** -exponent)
        for k in range(width):
            each[k] = gradient[sample, field, k] * share
        for token in range(start, stop):
            place = places[token]
            for k in range(width):
                totals[place, k] += each[k]


@kernel
def add_penalty(totals: Array, weights: Array, rows: Array, counts: Array, penalty: float) -> None:
    for place in range(len(rows)):
        share = np.float32(penalty) / counts[rows[place]]
        for k in range(weights.shape[1]):
            totals[place, k] += share * weights[rows[place], k]


@kernel
def decay(
    weights: Array,
    state: Array,
    touched: Array,
    rows: Array,
    until: float,
    now: float,
    staleness: float,
    l2: float,
) -> None:
    width = weights.shape[1]
    for token in range(len(rows)):
        later = rows[min(token + _AHEAD, len(rows) - 1)]
        _prefetch(weights, later)
        _prefetch(touched, later)
        row = rows[token]
        idle = until - touched[row, 0]
        touched[row, 0] = now
        if idle <= 0:
            continue
        factor = np.float32(max(1 - staleness * idle, 0))
        if l2 and state.shape[1] == 1:
            factor *= np.float32(math.exp(-l2 * idle / math.sqrt(state[row, 0] or np.inf)))
        elif l2:
            for k in range(width):
                squares = state[row, state.shape[1] - width + k]
                weights[row, k] *= np.float32(math.exp(-l2 * idle / math.sqrt(squares or np.inf)))
        for k in range(width):
            weights[row, k] *= factor


@kernel
def rowwise_adagrad(
    weights: Array, state: Array, rows: Array, totals: Array, rate: float, epsilon: float
) -> None:
    width = weights.shape[1]
    for place in range(len(rows)):
        later = rows[min(place + _AHEAD, len(rows) - 1)]
        _prefetch(weights, later)
        _prefetch(state, later)
        row, square = rows[place], np.float32(0)
        for k in range(width):
            square += totals[place, k] * totals[place, k]
        state[row, 0] += square / np.float32(width)
        step = np.float32(rate) / (math.sqrt(state[row, 0]) + np.float32(epsilon))
        for k in range(width):
            weights[row, k] -= step * totals[place, k]


@kernel
def adagrad(
    weights: Array, state: Array, rows: Array, totals: Array, rate: float, epsilon: float
) -> None:
    step, floor = np.float32(rate), np.float32(epsilon)
    for place in range(len(rows)):
        later = rows[min(place + _AHEAD, len(rows) - 1)]
        _prefetch(weights, later)
        _prefetch(state, later)
        row = rows[place]
        for k in range(weights.shape[1]):
            gradient = totals[place, k]
            state[row, k] += gradient * gradient
            weights[row, k] -= step * gradient / (math.sqrt(state[row, k]) + floor)


@kernel
def adam(
    weights: Array,
    state: Array,
    rows: Array,
    totals: Array,
    rate: float,
    epsilon: float,
    betas: tuple[float, float],
) -> None:
    width = weights.shape[1]
    step, floor = np.float32(rate), np.float32(epsilon)
    fast, slow = np.float32(1 - betas[0]), np.float32(1 - betas[1])
    for place in range(len(rows)):
        later = rows[min(place + _AHEAD, len(rows) - 1)]
        _prefetch(weights, later)
        _prefetch(state, later)
        own, mean, square = weights[rows[place]], state[rows[place]], state[rows[place], width:]
        for k in range(width):
            gradient = totals[place, k]
            mean[k] += fast * (gradient - mean[k])
            square[k] += slow * (gradient * gradient - square[k])
            own[k] -= step * mean[k] / (math.sqrt(square[k]) + floor)
