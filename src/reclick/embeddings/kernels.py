"""Numba kernels that read and update only the rows of a batch.

Rows lie scattered over tables far larger than the cache, so each loop asks for the rows that it
will need a little later. Every matrix is C-contiguous float32.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.embeddings.intrinsics import add_row, prefetch, set_row, sum_of_squares
from reclick.jit import kernel

Array = NDArray[Any]

_AHEAD = 24
_GOLDEN_RATIO = 2654435761


@kernel
def gather(weights: Array, ids: Array, out: Array, fields: int, field: int) -> None:
    """Here and below, a lookup's answer or gradient is flat: (rows * fields, width)."""
    for token in range(len(ids)):
        prefetch(weights, ids[min(token + _AHEAD, len(ids) - 1)])
        set_row(out, token * fields + field, weights, ids[token], np.float32(1))


@kernel
def pool(
    weights: Array,
    ids: Array,
    starts: Array,
    stops: Array,
    exponent: float,
    out: Array,
    fields: int,
    field: int,
) -> None:
    """A list that is the same slice as the one before is copied from it."""
    for sample in range(len(starts)):
        start, stop, at = starts[sample], stops[sample], sample * fields + field
        if sample and start == starts[sample - 1] and stop == stops[sample - 1]:
            set_row(out, at, out, at - fields, np.float32(1))
        elif start == stop:
            out[at] = 0
        else:
            share = _share(stop - start, exponent)
            set_row(out, at, weights, ids[start], share)
            for token in range(start + 1, stop):
                prefetch(weights, ids[min(token + _AHEAD, len(ids) - 1)])
                add_row(out, at, weights, ids[token], share)


@kernel
def _share(length: int, exponent: float) -> np.float32:
    return np.float32(1 / math.sqrt(length) if exponent == 0.5 else length**-exponent)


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
def add_tokens(totals: Array, places: Array, gradient: Array, fields: int, field: int) -> None:
    for token in range(len(places)):
        add_row(totals, places[token], gradient, token * fields + field, np.float32(1))


@kernel
def add_pooled(
    totals: Array,
    places: Array,
    starts: Array,
    stops: Array,
    exponent: float,
    gradient: Array,
    fields: int,
    field: int,
) -> None:
    """Neighbours that share a list add up their gradients first."""
    shared = np.zeros((1, totals.shape[1]), np.float32)
    for sample in range(len(starts)):
        start, stop = starts[sample], stops[sample]
        add_row(shared, 0, gradient, sample * fields + field, np.float32(1))
        if sample + 1 < len(starts) and start == starts[sample + 1] and stop == stops[sample + 1]:
            continue
        share = _share(max(stop - start, 1), exponent)
        for token in range(start, stop):
            prefetch(totals, places[min(token + _AHEAD, len(places) - 1)])
            add_row(totals, places[token], shared, 0, share)
        for k in range(shared.shape[1]):
            shared[0, k] = 0


@kernel
def add_penalty(totals: Array, weights: Array, rows: Array, counts: Array, penalty: float) -> None:
    for place in range(len(rows)):
        add_row(totals, place, weights, rows[place], np.float32(penalty) / counts[rows[place]])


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
        prefetch(weights, later)
        prefetch(state, later)
        prefetch(touched, later)
        row = rows[token]
        idle = until - touched[row, 0]
        touched[row, 0] = now
        if idle <= 0:
            continue
        factor, pull = np.float32(max(1 - staleness * idle, 0)), np.float32(-l2 * idle)
        if l2 > 0 and state.shape[1] > 1:
            for k in range(width):
                squares = state[row, state.shape[1] - width + k]
                if squares > 0:
                    weights[row, k] *= math.exp(pull / math.sqrt(squares))
        elif l2 > 0 and state[row, 0] > 0:
            factor *= math.exp(pull / math.sqrt(state[row, 0]))
        set_row(weights, row, weights, row, factor)


@kernel
def rowwise_adagrad(
    weights: Array, state: Array, rows: Array, totals: Array, rate: float, epsilon: float
) -> None:
    width = np.float32(weights.shape[1])
    for place in range(len(rows)):
        later = rows[min(place + _AHEAD, len(rows) - 1)]
        prefetch(weights, later)
        prefetch(state, later)
        row = rows[place]
        state[row, 0] += sum_of_squares(totals, place) / width
        step = np.float32(rate) / (math.sqrt(state[row, 0]) + np.float32(epsilon))
        add_row(weights, row, totals, place, -step)


@kernel
def adagrad(
    weights: Array, state: Array, rows: Array, totals: Array, rate: float, epsilon: float
) -> None:
    step, floor = np.float32(rate), np.float32(epsilon)
    for place in range(len(rows)):
        later = rows[min(place + _AHEAD, len(rows) - 1)]
        prefetch(weights, later)
        prefetch(state, later)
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
        prefetch(weights, later)
        prefetch(state, later)
        own, mean, square = weights[rows[place]], state[rows[place]], state[rows[place], width:]
        for k in range(width):
            gradient = totals[place, k]
            mean[k] += fast * (gradient - mean[k])
            square[k] += slow * (gradient * gradient - square[k])
            own[k] -= step * mean[k] / (math.sqrt(square[k]) + floor)
