"""The optimisers and the decay of embedding tables. Each touches only the rows of a batch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.jit import inlined, kernel
from reclick.kernels.lanes import FLOAT, LANES, load, peek_id, prefetch, root, splat, store
from reclick.kernels.reads import AHEAD, USUAL_WIDTH, Reads, add_up
from reclick.kernels.rows import add_row, address, dot, row_at, set_row

Array = NDArray[Any]


@kernel
def update(
    reads: Reads,
    shard: tuple[int, int],
    room: Array,
    table: tuple[Array, Array, Array],
    penalty: float,
    rate: float,
    epsilon: float,
    betas: tuple[float, float],
) -> None:
    """One step for each distinct ID of a shard, given as (which, of how many).

    `table` is the weights, the state, and the counts that divide `penalty`. The state's width tells
    the optimiser; where rows have one number, the two Adagrads are the same.
    """
    weights, state, counts = table
    width, step, floor = weights.shape[1], np.float32(rate), np.float32(epsilon)
    rows, totals = add_up(reads, len(weights), shard[0], shard[1], room)
    for place in range(len(rows) if penalty else 0):
        share = np.float32(penalty) / counts[rows[place]]
        add_row(totals + place * width * FLOAT, row_at(weights, rows[place]), width, share)
    if state.shape[1] == 1 and width == USUAL_WIDTH:
        _rowwise_adagrad(address(weights), state, rows, totals, USUAL_WIDTH, step, floor)
    elif state.shape[1] == 1:
        _rowwise_adagrad(address(weights), state, rows, totals, width, step, floor)
    else:
        for place in range(len(rows)):
            later = rows[min(place + AHEAD, len(rows) - 1)]
            prefetch(row_at(weights, later))
            prefetch(row_at(state, later))
            own = row_at(weights, rows[place]), row_at(state, rows[place])
            if state.shape[1] == width:
                _adagrad(*own, totals + place * width * FLOAT, width, step, floor)
            else:
                _adam(*own, totals + place * width * FLOAT, width, step, floor, betas)


@inlined
def _rowwise_adagrad(
    weights: int, state: Array, rows: Array, totals: int, width: int, step: Any, floor: Any
) -> None:
    size, last, ids = width * FLOAT, len(rows) - 1, address(rows)
    for place in range(len(rows)):
        row, later = peek_id(ids, place), peek_id(ids, min(place + AHEAD, last))
        prefetch(weights + later * size)
        prefetch(row_at(state, later))
        gradient = totals + place * size
        squares = state[np.uint32(row), 0] + dot(gradient, gradient, width) / np.float32(width)
        state[np.uint32(row), 0] = squares
        add_row(weights + row * size, gradient, width, -step / (math.sqrt(squares) + floor))


@inlined
def _adagrad(weights: int, state: int, gradient: int, width: int, step: Any, floor: Any) -> None:
    for first in range(0, width, LANES):
        at, count = first * FLOAT, width - first
        slope = load(gradient + at, count)
        square = load(state + at, count) + slope * slope
        store(state + at, count, square)
        move = splat(step) * slope / (root(square) + splat(floor))
        store(weights + at, count, load(weights + at, count) - move)


@inlined
def _adam(
    weights: int, state: int, gradient: int, width: int, step: Any, floor: Any, betas: Any
) -> None:
    squares = state + width * FLOAT
    for first in range(0, width, LANES):
        at, count = first * FLOAT, width - first
        slope, mean = load(gradient + at, count), load(state + at, count)
        square = load(squares + at, count)
        mean += splat(1 - betas[0]) * (slope - mean)
        square += splat(1 - betas[1]) * (slope * slope - square)
        store(state + at, count, mean)
        store(squares + at, count, square)
        move = splat(step) * mean / (root(square) + splat(floor))
        store(weights + at, count, load(weights + at, count) - move)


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
        later = rows[min(token + AHEAD, len(rows) - 1)]
        prefetch(row_at(weights, later))
        prefetch(row_at(state, later))
        prefetch(row_at(touched, later))
        row = rows[token]
        idle = until - touched[row, 0]
        touched[row, 0] = now
        if idle <= 0:
            continue
        factor, pull = np.float32(max(1 - staleness * idle, 0)), np.float32(-l2 * idle)
        # The fast reciprocal root of a subnormal float32 is NaN, and a saturated loss leaves such.
        if l2 > 0 and state.shape[1] > 1:
            for k in range(width):
                squares = np.float64(state[row, state.shape[1] - width + k])
                if squares > 0:
                    weights[row, k] *= math.exp(pull / math.sqrt(squares))
        elif l2 > 0 and state[row, 0] > 0:
            factor *= math.exp(pull / math.sqrt(np.float64(state[row, 0])))
        set_row(row_at(weights, row), row_at(weights, row), width, factor)


@kernel
def draw_uniform(out: Array, keys: tuple[int, int], scale: float) -> None:
    """Fill a flat array from -`scale` / 2 to `scale` / 2, by hashing places with 32-bit keys."""
    first, second, factor = np.uint32(keys[0]), np.uint32(keys[1]), np.float32(scale / 2**32)
    for at in range(len(out)):
        bits = _mix(np.uint32(_mix(np.uint32(np.uint32(at) + first)) ^ second))
        out[at] = np.float32(np.int32(bits)) * factor


@inlined
def _mix(bits: Any) -> Any:
    """MurmurHash3's finaliser."""
    bits = np.uint32(np.uint32(bits ^ np.uint32(bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ np.uint32(bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ np.uint32(bits >> np.uint32(16)))
