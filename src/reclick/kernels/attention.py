"""DIN's attention, one history at a time, so that its hidden layers never leave the cache.

For a query q, the first layer's weights on a token e and on q·e fold into one matrix for the row,
which halves that layer's work. The backward pass computes the hidden layers again.
"""

import numpy as np
from numpy.typing import NDArray

from reclick.jit import helper, kernel
from reclick.kernels import layers
from reclick.kernels.lanes import FLOAT, LANES, load, splat, store
from reclick.kernels.layers import BIAS, BIAS_GRADIENT, TRANSPOSED, WEIGHTS, WEIGHTS_GRADIENT, Plan
from reclick.kernels.rows import add_row, address, clear_row, dot, exp, from_row, row_at

Array = NDArray[np.float32]
Indices = NDArray[np.int64]

BLOCK = 120


@kernel
def attend(
    plan: Plan,
    terms: tuple[Array, Array, Array],
    by_row: tuple[Array, Array, Array],
    lists: tuple[Indices, Indices],
    tokens: Array,
    weights: Array,
    scratch: Array,
    sigmoid: bool,
    softmax: bool,
) -> None:
    """
    `terms`: the first layer's weights on e and on q·e, and room to fold them; all transposed.
    `by_row`: the queries, the first layer's terms in q alone, and the results.
    `lists`: where each row's tokens start, and its offsets among the attention's `weights`.
    """
    (queries, biases, out), (starts, offsets), width = by_row, lists, tokens.shape[1]
    plan[0, TRANSPOSED] = address(terms[2])
    for row in range(len(queries)):
        start, at, length = starts[row], offsets[row], offsets[row + 1] - offsets[row]
        clear_row(row_at(out, row), width)
        if not length:
            continue
        _fold_transposed(terms, queries, row)
        plan[0, BIAS] = row_at(biases, row)
        for first in range(0, length, BLOCK):
            x, scores = from_row(tokens, start + first), from_row(weights, at + first)
            count = min(BLOCK, length - first)
            layers.forward(plan, x, from_row(scratch, 0), scores, count, sigmoid)
        if softmax:
            _softmax(weights, at, length)
        for token in range(length):
            add_row(row_at(out, row), row_at(tokens, start + token), width, weights[at + token, 0])


@kernel
def attend_back(
    plan: Plan,
    terms: tuple[Array, Array, Array],
    upright: tuple[Array, Array, Array],
    sums: tuple[Array, Array, Array],
    by_row: tuple[Array, Array, Array],
    gradients: tuple[Array, Array, Array],
    offsets: Indices,
    by_token: tuple[Array, Array, Array, Array],
    scratch: tuple[Array, Array, Array],
    sigmoid: bool,
    softmax: bool,
) -> None:
    """
    `upright`: the `terms`, not transposed. `sums`, `gradients`: those of `upright` and `by_row`.
    `by_token`: the tokens, their attention weights, and the gradients of both; the last is given.
    `scratch`: for a block's hidden values, for their gradient, and for that of its scores.
    """
    (queries, biases, out), (tokens, weights, passed, given) = by_row, by_token
    hidden, below, slopes = from_row(scratch[0], 0), from_row(scratch[1], 0), scratch[2]
    plan[0, TRANSPOSED], plan[0, WEIGHTS] = address(terms[2]), address(upright[2])
    plan[0, WEIGHTS_GRADIENT], width = address(sums[2]), tokens.shape[1]
    for row in range(len(queries)):
        start, stop, gradient = offsets[row], offsets[row + 1], row_at(gradients[2], row)
        if start == stop:
            continue
        _fold_transposed(terms, queries, row)
        _fold(upright, queries, row)
        plan[0, BIAS], plan[0, BIAS_GRADIENT] = row_at(biases, row), row_at(gradients[1], row)
        mean = dot(gradient, row_at(out, row), width)
        mean += dot(row_at(given, start), row_at(weights, start), stop - start)
        for first in range(start, stop, BLOCK):
            x, count = from_row(tokens, first), min(BLOCK, stop - first)
            for at in range(count):
                slope = dot(gradient, row_at(tokens, first + at), width) + given[first + at, 0]
                slopes[at, 0] = weights[first + at, 0] * (slope - mean) if softmax else slope
            layers.forward(plan, x, hidden, (0, 0), count, sigmoid)
            scores, target = from_row(slopes, 0), from_row(passed, first)
            layers.backward(plan, x, hidden, scores, below, target, count, sigmoid)
            for token in range(first, first + count):
                add_row(row_at(passed, token), gradient, width, weights[token, 0])
        _unfold(sums, upright[1], row_at(queries, row), row_at(gradients[0], row))


@helper
def _fold_transposed(terms: tuple[Array, Array, Array], queries: Array, row: int) -> None:
    on_token, on_product, folded = address(terms[0]), address(terms[1]), address(terms[2])
    width, units = terms[0].shape
    for k in range(width):
        query = splat(queries[row, k])
        for at in range(0, units, LANES):
            place, count = (k * units + at) * FLOAT, units - at
            product = query * load(on_product + place, count)
            store(folded + place, count, load(on_token + place, count) + product)


@helper
def _fold(terms: tuple[Array, Array, Array], queries: Array, row: int) -> None:
    on_token, on_product, folded = address(terms[0]), address(terms[1]), address(terms[2])
    units, width = terms[0].shape
    for at in range(0, width, LANES):
        count = width - at
        query = load(row_at(queries, row) + at * FLOAT, count)
        for unit in range(units):
            place = (unit * width + at) * FLOAT
            product = query * load(on_product + place, count)
            store(folded + place, count, load(on_token + place, count) + product)


@helper
def _unfold(sums: tuple[Array, Array, Array], on_product: Array, query: int, passed: int) -> None:
    """Hand the folded matrix's gradient on to its three sources, and clear it."""
    for_token, for_product, folded = address(sums[0]), address(sums[1]), address(sums[2])
    (units, width), weights = on_product.shape, address(on_product)
    for at in range(0, width, LANES):
        count = width - at
        factor, for_query = load(query + at * FLOAT, count), splat(0)
        for unit in range(units):
            place = (unit * width + at) * FLOAT
            slope = load(folded + place, count)
            store(for_token + place, count, load(for_token + place, count) + slope)
            store(for_product + place, count, load(for_product + place, count) + slope * factor)
            store(folded + place, count, splat(0))
            for_query += slope * load(weights + place, count)
        store(passed + at * FLOAT, count, for_query)


@helper
def _softmax(weights: Array, first: int, count: int) -> None:
    top, whole = weights[first, 0], np.float32(0)
    for token in range(first, first + count):
        top = max(top, weights[token, 0])
    for at in range(0, count, LANES):
        place = row_at(weights, first + at)
        store(place, count - at, exp(load(place, count - at) - splat(top)))
    for token in range(first, first + count):
        whole += weights[token, 0]
    for token in range(first, first + count):
        weights[token, 0] /= whole
