"""A step's second half: a share of every layer's weights, and of every table's rows."""

from typing import Any

import numba
import numpy as np

from reclick.jit import helper, inlined
from reclick.kernels import reads, updates
from reclick.kernels.lanes import (
    FLOAT,
    LANES,
    VECTOR,
    floats_at,
    load,
    peek,
    peek_id,
    root,
    splat,
    store,
)
from reclick.kernels.matmul import NO_FLOOR, multiply
from reclick.kernels.rows import add_row, clear_row
from reclick.kernels.steps import plan
from reclick.kernels.steps.plan import (
    GRADIENT,
    GRADIENT_STRIDE,
    INPUTS,
    MEANS,
    OUTPUTS,
    SLOPES,
    SQUARES,
    STRIDE,
    VALUES,
    WEIGHTS,
    Net,
    Steps,
    Tables,
)  # fmt: skip

BETAS, EPSILON = (0.9, 0.999), 1e-8
"""Adam's, as PyTorch has them."""

_STRIP = 12
_FEW_ROWS, _UNITS_IN_THE_CACHE = 128, 12


@helper
def step_layers(net: Net, steps: Steps, step: int, share: int, shares: int) -> None:
    layers, rows = net.layers, steps.bounds[step + 1] - steps.bounds[step]
    size, unbias = np.float32(steps.rates[step, 0]), np.float32(steps.rates[step, 1])
    for layer in range(len(layers)):
        stride, outputs = layers[layer, STRIDE], layers[layer, OUTPUTS]
        width, strips = -(-layers[layer, INPUTS] // LANES) * LANES, -(-outputs // _STRIP)
        lowest = strips * share // shares * _STRIP
        highest = min(strips * (share + 1) // shares * _STRIP, outputs)
        # A small batch's slopes are used while they lie in the first-level cache.
        at_once = _UNITS_IN_THE_CACHE if rows <= _FEW_ROWS else outputs
        slopes = layers[layer, SLOPES] + lowest * stride
        for first in range(lowest, highest, at_once):
            units = min(at_once, highest - first)
            gradient = (
                layers[layer, GRADIENT] + first * FLOAT,
                FLOAT,
                layers[layer, GRADIENT_STRIDE],
            )
            values = layers[layer, VALUES], stride
            multiply((slopes, stride), (0, 0), gradient, values, (units, rows, width), NO_FLOOR)
            for unit in range(units):
                at = (first + unit) * stride
                own = (
                    layers[layer, WEIGHTS] + at,
                    layers[layer, MEANS] + at,
                    layers[layer, SQUARES] + at,
                )
                _adam(own, slopes + unit * stride, width, size, unbias)
    if len(net.machine) and share == shares - 1:
        _step_linear(net, rows, steps.dense.shape[1], size, unbias)


@helper
def _step_linear(net: Net, rows: int, dense: int, size: Any, unbias: Any) -> None:
    """The first-order weights of the dense inputs."""
    first, last = net.layers[0], net.layers[len(net.layers) - 1]
    weights, line = net.linear[plan.LINEAR_DENSE], -(-dense // LANES) * VECTOR
    slopes = weights + 3 * line
    clear_row(slopes, dense)
    for row in range(rows):
        given = first[VALUES] + row * first[STRIDE] + net.embedded * FLOAT
        add_row(slopes, given, dense, peek(last[GRADIENT] + row * last[GRADIENT_STRIDE]))
    _adam((weights, weights + line, weights + 2 * line), slopes, dense, size, unbias)


@inlined
def _adam(own: tuple[int, int, int], slopes: int, width: int, size: Any, unbias: Any) -> None:
    """On whole vectors: the padding has no slope, and stays 0."""
    weights, means, squares = own
    for at in range(0, width * FLOAT, VECTOR):
        slope, mean, square = (
            load(slopes + at, LANES),
            load(means + at, LANES),
            load(squares + at, LANES),
        )
        mean += splat(1 - BETAS[0]) * (slope - mean)
        square += splat(1 - BETAS[1]) * (slope * slope - square)
        store(means + at, LANES, mean)
        store(squares + at, LANES, square)
        move = splat(size * unbias) * mean / (root(square) + splat(EPSILON * unbias))
        store(weights + at, LANES, load(weights + at, LANES) - move)


@helper
def step_tables(tables: Tables, steps: Steps, step: int, share: int, shares: int) -> None:
    """Update the rows of `step`, and let those of the next catch up. Step -1 has none."""
    shards = 1
    while 2 * shards <= shares:
        shards *= 2
    for at in range(len(tables.facts) if share < shards else 0):
        facts, shard = tables.facts[at], ((share + at) % shards, shards)
        weights = _matrix(facts[plan.TABLE], facts[plan.ROWS], facts[plan.WIDTH])
        state = _matrix(facts[plan.STATE], facts[plan.ROWS], facts[plan.STATE_WIDTH])
        own = slice(facts[plan.FIRST_READ], facts[plan.END_READ])
        arrays = weights, state, _matrix(facts[plan.TOUCHED], facts[plan.ROWS], 1)
        if step >= 0:
            if tables.staleness[at]:
                times = steps.clocks[step], steps.clocks[step + 1]
                _decay(arrays, steps.reads[step, own], shard, times, tables.staleness[at], 0.0)
            table, rate = (weights, state, tables.room[share, :0]), steps.rates[step, 2]
            writes = steps.writes[step, own]
            updates.update(
                writes, shard, tables.room[share], table, 0.0, rate, tables.epsilon, BETAS
            )
        if tables.l2[at] and step + 1 < len(steps.reads):
            times = steps.clocks[step + 2], steps.clocks[step + 2]
            _decay(arrays, steps.reads[step + 1, own], shard, times, 0.0, tables.l2[at])


@inlined
def _matrix(at: int, rows: int, width: int) -> Any:
    return numba.carray(floats_at(at), (rows, width))


@helper
def _decay(
    arrays: Any, given: reads.Reads, shard: tuple[int, int], times: tuple[float, float],
    staleness: float, l2: float,
) -> None:  # fmt: skip
    for at in range(len(given)):
        # The views of one history follow each other, and have the same IDs.
        if at and given[at, reads.IDS] == given[at - 1, reads.IDS]:
            continue
        rows, count = np.empty(given[at, reads.TOKENS] + 1, np.int32), np.uint64(0)
        for token in range(given[at, reads.TOKENS]):
            rows[count] = row = peek_id(given[at, reads.IDS], token)
            count += reads.is_in(row, shard[0], shard[1])
        updates.decay(
            arrays[0], arrays[1], arrays[2], rows[:count], times[0], times[1], staleness, l2
        )
