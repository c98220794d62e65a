"""The operations of a traced step, forward and back, for a group of rows at once.

Each number that a row has is a line, with a lane for each row of the group. So a softmax over four
slots fills the vector registers as well as a wide layer does.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.jit import helper, inlined
from reclick.kernels.lanes import (
    FLOAT,
    LANES,
    VECTOR,
    at_least,
    floats_at,
    load,
    root,
    splat,
    store,
    transpose_tile,
    where_positive,
)
from reclick.kernels.matmul import NO_FLOOR, multiply
from reclick.kernels.rows import add_row, clear_row, exp, sigmoid_of

Table = NDArray[np.int64]
Code = tuple[Table, Table]
"""A row for each operation, and the left and the right line of each term."""

GROUP = 2 * LANES
LINE = GROUP * FLOAT
KIND, OUT, COUNT, TERMS, FIRST_TERM, MATRIX = range(6)
"""An operation fills `COUNT` lines from `OUT` on, each from `TERMS` terms."""

LINEAR, PRODUCTS, SCALED, MAXIMUM, ABOVE, DETACH, CLAMP = range(7)
"""`LINEAR` is right + matrix @ left, and lists only the first line of each. `PRODUCTS` adds up
left * right, and so does `SCALED`, whose right lines need no gradient. `ABOVE` is 1 or 0. `CLAMP`
keeps left within plus and minus right."""
SIGMOID, TANH, EXP, RECIPROCAL, RSQRT, LOG, SOFTPLUS = range(7, 14)

_SOFTPLUS_IS_LINEAR = 20.0


@helper
def forward(code: Code, matrices: int, values: int) -> None:
    operations, terms = code
    for at in range(len(operations)):
        kind, count, depth = operations[at, KIND], operations[at, COUNT], operations[at, TERMS]
        out, first = values + operations[at, OUT] * LINE, operations[at, FIRST_TERM]
        if kind == LINEAR:
            left, right = values + terms[first, 0] * LINE, values + terms[first, 1] * LINE
            matrix = matrices + operations[at, MATRIX] * FLOAT, depth * FLOAT, FLOAT
            shape = count, depth, GROUP
            multiply((out, LINE), (right, LINE), matrix, (left, LINE), shape, NO_FLOOR)
        elif kind in (PRODUCTS, SCALED):
            for line in range(count):
                low = high = splat(0)
                for term in range(first + line * depth, first + (line + 1) * depth):
                    left, right = values + terms[term, 0] * LINE, values + terms[term, 1] * LINE
                    low += _vector(left) * _vector(right)
                    high += _vector(left + VECTOR) * _vector(right + VECTOR)
                store(out + line * LINE, LANES, low)
                store(out + line * LINE + VECTOR, LANES, high)
        else:
            for line in range(count):
                left = values + terms[first + line, 0] * LINE
                right = values + terms[first + line, 1] * LINE
                _apply(kind, out + line * LINE, left, right)


@helper
def backward(code: Code, matrices: int, sums: int, values: int, slopes: int, spare: int) -> None:
    """Passes on and clears the `slopes` of every result. `sums` are the matrices' gradients."""
    operations, terms = code
    for at in range(len(operations) - 1, -1, -1):
        kind, count, depth = operations[at, KIND], operations[at, COUNT], operations[at, TERMS]
        out, first = operations[at, OUT] * LINE, operations[at, FIRST_TERM]
        if kind == LINEAR:
            left, right = terms[first, 0] * LINE, terms[first, 1] * LINE
            place, given = operations[at, MATRIX] * FLOAT, slopes + out
            passed, transposed = (slopes + left, LINE), (matrices + place, FLOAT, depth * FLOAT)
            multiply(passed, passed, transposed, (given, LINE), (depth, count, GROUP), NO_FLOOR)
            summed, by_row = (sums + place, depth * FLOAT), _by_row(spare, values + left, depth)
            multiply(summed, summed, (given, LINE, FLOAT), by_row, (count, GROUP, depth), NO_FLOOR)
            add_row(slopes + right, given, count * GROUP, 1)
        elif kind in (PRODUCTS, SCALED):
            for line in range(count):
                given = slopes + out + line * LINE
                low, high = _vector(given), _vector(given + VECTOR)
                for term in range(first + line * depth, first + (line + 1) * depth):
                    left, right = terms[term, 0] * LINE, terms[term, 1] * LINE
                    _add_product(slopes + left, values + right, low, high)
                    if kind == PRODUCTS:
                        _add_product(slopes + right, values + left, low, high)
        elif kind not in (MAXIMUM, ABOVE, DETACH):
            for line in range(count):
                for half in range(0, LINE, VECTOR):
                    left, result = terms[first + line, 0] * LINE + half, out + line * LINE + half
                    x, y = _vector(values + left), _vector(values + result)
                    passed_on = _through(kind, x, y, _vector(slopes + result))
                    store(slopes + left, LANES, _vector(slopes + left) + passed_on)
        clear_row(slopes + out, count * GROUP)


@inlined
def _apply(kind: int, out: int, left: int, right: int) -> None:
    if kind in (LOG, SOFTPLUS):
        for lane in range(GROUP):
            x = floats_at(left)[lane]
            if kind == LOG:
                x = math.log(x)
            elif x < _SOFTPLUS_IS_LINEAR:
                x = math.log1p(math.exp(x))
            floats_at(out)[lane] = x
        return
    for half in range(0, LINE, VECTOR):
        store(out + half, LANES, _of_vectors(kind, _vector(left + half), _vector(right + half)))


@inlined
def _of_vectors(kind: int, x: Any, other: Any) -> Any:
    zero, one = splat(0), splat(1)
    if kind == SIGMOID:
        return sigmoid_of(x)
    if kind == TANH:
        return splat(2) * sigmoid_of(x + x) - one
    if kind == CLAMP:
        return zero - at_least(zero - at_least(x, zero - other), zero - other)
    if kind == EXP:
        return exp(x)
    if kind in (RECIPROCAL, RSQRT):
        return one / (root(x) if kind == RSQRT else x)
    if kind == MAXIMUM:
        return at_least(x, other)
    return where_positive(x - other, one) if kind == ABOVE else x


@inlined
def _through(kind: int, x: Any, y: Any, slope: Any) -> Any:
    """The slope of x, from that of its result y."""
    one = splat(1)
    if kind == SIGMOID:
        return slope * y * (one - y)
    if kind == TANH:
        return slope * (one - y * y)
    if kind == CLAMP:
        return slope - where_positive((x - y) * (x - y), slope)
    if kind == EXP:
        return slope * y
    if kind in (RECIPROCAL, RSQRT):
        return slope * y * y * (splat(-0.5) * y if kind == RSQRT else splat(-1))
    return slope / x if kind == LOG else slope * sigmoid_of(x)


@inlined
def _by_row(spare: int, lines: int, count: int) -> tuple[int, int]:
    """Lines as a matrix with a row for each lane. It reads up to `LANES` lines past their end."""
    stride = -(-count // LANES) * VECTOR
    for line in range(0, count, LANES):
        for lane in range(0, GROUP, LANES):
            target = spare + lane * stride + line * FLOAT
            transpose_tile(target, stride, lines + line * LINE + lane * FLOAT, LINE)
    return spare, stride


@inlined
def _add_product(target: int, source: int, low: Any, high: Any) -> None:
    store(target, LANES, _vector(target) + low * _vector(source))
    store(target + VECTOR, LANES, _vector(target + VECTOR) + high * _vector(source + VECTOR))


@inlined
def _vector(place: int) -> Any:
    return load(place, LANES)
