"""A step's first half: some of its rows, from their IDs to the gradient at every layer."""

import math

import numpy as np

from reclick.jit import helper
from reclick.kernels import reads
from reclick.kernels.lanes import (
    FLOAT,
    LANES,
    VECTOR,
    floats_at,
    load,
    peek,
    splat,
    store,
    transpose_tile,
    where_positive,
)  # fmt: skip
from reclick.kernels.matmul import NO_FLOOR, multiply
from reclick.kernels.rows import add_row, clear_row, dot, row_at, set_row
from reclick.kernels.steps.pairs import add_slope, note_score
from reclick.kernels.steps.plan import (
    GRADIENT,
    GRADIENT_STRIDE,
    INPUTS,
    LINEAR_DENSE,
    LINEAR_FIELDS,
    LINEAR_SLOPES,
    LINEAR_VALUES,
    OUTPUTS,
    STRIDE,
    VALUES,
    WEIGHTS,
    Net,
    Steps,
)  # fmt: skip

ACROSS = 2 * LANES
"""How many rows go through the layers side by side."""
_BLOCK = 96
"""A multiple of that, and of the rows of a strip in `matmul`."""


@helper
def run_rows(
    net: Net, steps: Steps, step: int, part: tuple[int, int], ways: tuple[bool, bool],
    penalty: float,
) -> None:  # fmt: skip
    """Shares are whole tiles, so that no two threads write to one."""
    (share, shares), (forward, backward), last = part, ways, net.layers[len(net.layers) - 1]
    start, size = steps.bounds[step], steps.bounds[step + 1] - steps.bounds[step]
    tiles = -(-size // LANES)
    lowest = tiles * share // shares * LANES
    highest = min(tiles * (share + 1) // shares * LANES, size)
    for first in range(lowest, highest, _BLOCK):
        end = min(first + _BLOCK, highest)
        if forward:
            for at in range(steps.reads.shape[1]):
                reads.answer_rows(steps.reads[step, at], first, end)
            _fill_inputs(net, steps, start, first, end)
            for row in range(first, end, ACROSS):
                rows = min(ACROSS, end - row)
                logits = _forward(net, row, rows, row_at(net.across, share))
                _loss(net, steps, logits, start, row, rows, size)
        else:
            for row in range(first, end):
                gradient = last[GRADIENT] + row * last[GRADIENT_STRIDE]
                steps.losses[start + row] += size * add_slope(steps.pairs, start + row, gradient)
        if backward:
            _backward(net, first, end - first)
            _to_embeddings(net, first, end, np.float32(penalty / size))


@helper
def _fill_inputs(net: Net, steps: Steps, start: int, first: int, end: int) -> None:
    products, width = net.products, steps.dense.shape[1]
    for row in range(first, end):
        x = net.layers[0, VALUES] + row * net.layers[0, STRIDE]
        set_row(x + net.embedded * FLOAT, row_at(steps.dense, start + row), width, 1)
        for each in range(len(products)):
            for at in range(0, products[each, 3], LANES):
                count = products[each, 3] - at
                left = load(x + (products[each, 1] + at) * FLOAT, count)
                right = load(x + (products[each, 2] + at) * FLOAT, count)
                store(x + (products[each, 0] + at) * FLOAT, count, left * right)


@helper
def _forward(net: Net, row: int, rows: int, room: int) -> int:
    """Gives the logits' address. With a row for each unit, the weights need no transposed copy."""
    layers, line, lanes = net.layers, ACROSS * FLOAT, -(-rows // LANES) * LANES
    values, stride = layers[0, VALUES] + row * layers[0, STRIDE], layers[0, STRIDE]
    for lane in range(0, lanes, LANES):
        for at in range(0, layers[0, INPUTS], LANES):
            source = values + lane * stride + at * FLOAT
            transpose_tile(room + at * line + lane * FLOAT, line, source, stride)
    for layer in range(len(layers)):
        is_last, out = layer == len(layers) - 1, room + layers[layer, STRIDE] * ACROSS
        weights = layers[layer, WEIGHTS], layers[layer, STRIDE], FLOAT
        shape = layers[layer, OUTPUTS], layers[layer, INPUTS], lanes
        multiply((out, line), (0, 0), weights, (room, line), shape, NO_FLOOR if is_last else 0.0)
        room = out
        if not is_last:
            stride = layers[layer + 1, STRIDE]
            values = layers[layer + 1, VALUES] + row * stride
            for lane in range(0, lanes, LANES):
                for at in range(0, layers[layer, OUTPUTS], LANES):
                    target = values + lane * stride + at * FLOAT
                    transpose_tile(target, stride, room + at * line + lane * FLOAT, line)
    return room


@helper
def _loss(
    net: Net, steps: Steps, logits: int, start: int, first: int, rows: int, size: int
) -> None:
    """The weighted log loss. It leaves each logit's gradient, for the mean over `size` rows."""
    last, heads = net.layers[len(net.layers) - 1], steps.heads
    # For each outcome: its logit, the loss's slope there, and that logit's by its own output and
    # by its parent's logit.
    joint, slopes, by_own, by_parent = np.empty((4, len(heads)))
    for row in range(first, first + rows):
        for head in range(len(heads)):
            at, parent = int(heads[head, 0]), int(heads[head, 1])
            logit: float = np.float64(peek(logits + (at * ACROSS + row - first) * FLOAT))
            if len(net.machine):
                logit += _shallow_terms(net, row, steps.dense.shape[1], logits + ACROSS * FLOAT)
            logit -= steps.corrections[start + row]
            by_own[at] = 1
            if parent >= 0:
                logit, by_own[at], by_parent[at] = _logit_of_both(logit, joint[parent])
            label, weight = (
                steps.labels[start + row, at],
                steps.weights[start + row] * heads[head, 2],
            )
            if math.isnan(label):
                label, weight = np.float32(0), 0.0
            small = math.exp(-abs(logit))
            loss = 0.5 * (logit + abs(logit)) - logit * label + math.log(1 + small)
            steps.losses[start + row] += weight * loss
            chance = (1 if logit >= 0 else small) / (1 + small)
            joint[at], slopes[at] = logit, weight * (chance - label) / size
        if len(steps.pairs.rows):
            note_score(steps.pairs, start + row, joint[0])
        gradient = floats_at(last[GRADIENT] + row * last[GRADIENT_STRIDE])
        for head in range(len(heads) - 1, -1, -1):
            at, parent = int(heads[head, 0]), int(heads[head, 1])
            gradient[at] = slopes[at] * by_own[at]
            if parent >= 0:
                slopes[parent] += slopes[at] * by_parent[at]


@helper
def _logit_of_both(own: float, parent: float) -> tuple[float, float, float]:
    """That of the product of two chances, and its slopes by each of their logits."""
    top = max(-own, -parent, -own - parent)
    first, second, both = (
        math.exp(-own - top),
        math.exp(-parent - top),
        math.exp(-own - parent - top),
    )
    total = first + second + both
    return -top - math.log(total), (first + both) / total, (second + both) / total


@helper
def _shallow_terms(net: Net, row: int, dense: int, room: int) -> float:
    """The first-order weights, and the inner products of all pairs of fields."""
    x, linear, squares = net.layers[0, VALUES] + row * net.layers[0, STRIDE], net.linear, 0.0
    clear_row(room, net.dim)
    for at in range(len(net.machine)):
        field = x + net.machine[at] * FLOAT
        add_row(room, field, net.dim, 1)
        squares += dot(field, field, net.dim)
    logit = 0.5 * (dot(room, room, net.dim) - squares)
    for at in range(linear[LINEAR_FIELDS]):
        logit += peek(linear[LINEAR_VALUES] + (row * linear[LINEAR_FIELDS] + at) * FLOAT)
    return logit + dot(x + net.embedded * FLOAT, linear[LINEAR_DENSE], dense)  # type: ignore[no-any-return]


@helper
def _backward(net: Net, first: int, rows: int) -> None:
    layers = net.layers
    for layer in range(len(layers) - 1, -1, -1):
        stride, step = layers[layer, STRIDE], layers[layer, GRADIENT_STRIDE]
        passed = (layers[layer - 1, GRADIENT] if layer else net.passed) + first * stride
        width = -(-(layers[layer, INPUTS] - 1 if layer else net.embedded) // LANES) * LANES
        gradient = layers[layer, GRADIENT] + first * step, step, FLOAT
        shape = rows, layers[layer, OUTPUTS], width
        multiply(
            (passed, stride), (0, 0), gradient, (layers[layer, WEIGHTS], stride), shape, NO_FLOOR
        )
        values = layers[layer, VALUES] + first * stride
        for row in range(rows if layer else 0):
            for at in range(row * stride, row * stride + width * FLOAT, VECTOR):
                slope = where_positive(load(values + at, LANES), load(passed + at, LANES))
                store(passed + at, LANES, slope)


@helper
def _to_embeddings(net: Net, first: int, end: int, penalty: np.float32) -> None:
    """Add what the embeddings get by other ways than the first layer."""
    products, linear, stride = net.products, net.linear, net.layers[0, STRIDE]
    last = net.layers[len(net.layers) - 1]
    for row in range(first, end):
        x, passed = net.layers[0, VALUES] + row * stride, net.passed + row * stride
        for each in range(len(products)):
            for at in range(0, products[each, 3], LANES):
                count = products[each, 3] - at
                slope = load(passed + (products[each, 0] + at) * FLOAT, count)
                left, right = (products[each, 1] + at) * FLOAT, (products[each, 2] + at) * FLOAT
                store(
                    passed + left,
                    count,
                    load(passed + left, count) + slope * load(x + right, count),
                )
                store(
                    passed + right,
                    count,
                    load(passed + right, count) + slope * load(x + left, count),
                )
        if not len(net.machine):
            continue
        own = peek(last[GRADIENT] + row * last[GRADIENT_STRIDE])
        for at in range(0, net.dim, LANES):
            total, count = splat(0), net.dim - at
            for each in range(len(net.machine)):
                total += load(x + (net.machine[each] + at) * FLOAT, count)
            for each in range(len(net.machine)):
                place = (net.machine[each] + at) * FLOAT
                field = load(x + place, count)
                added = splat(own) * (total - field) + splat(penalty) * field
                store(passed + place, count, load(passed + place, count) + added)
        for at in range(row * linear[LINEAR_FIELDS], (row + 1) * linear[LINEAR_FIELDS]):
            weight = peek(linear[LINEAR_VALUES] + at * FLOAT)
            floats_at(linear[LINEAR_SLOPES])[at] = own + penalty * weight
