"""The layers of an MLP on one block of rows, forward and back, while it lies in the cache."""

from typing import Any

from numpy.typing import NDArray

from reclick.jit import helper
from reclick.kernels.lanes import FLOAT, LANES, load, splat, store, where_positive
from reclick.kernels.matmul import NO_FLOOR, Matrix, multiply
from reclick.kernels.rows import sigmoid_of

Plan = NDArray[Any]
"""A row of int64 for each layer, with the columns below."""
INPUTS, OUTPUTS, COLUMN, WEIGHTS, TRANSPOSED, BIAS, WEIGHTS_GRADIENT, BIAS_GRADIENT = range(8)
"""Two widths; the byte where the layer begins in a row of all hidden values; five addresses."""


@helper
def forward(plan: Plan, x: Matrix, hidden: Matrix, out: Matrix, rows: int, sigmoid: bool) -> None:
    """The activation is ReLU unless `sigmoid`. With the address 0 for `out`, it stops before it."""
    last = len(plan) - 1
    for layer in range(last + (out[0] != 0)):
        inputs, outputs = plan[layer, INPUTS], plan[layer, OUTPUTS]
        y = out if layer == last else (hidden[0] + plan[layer, COLUMN], hidden[1])
        weights = plan[layer, TRANSPOSED], outputs * FLOAT
        floor = NO_FLOOR if sigmoid or layer == last else 0.0
        bias = plan[layer, BIAS], 0
        multiply(y, bias, (x[0], x[1], FLOAT), weights, (rows, inputs, outputs), floor)
        if sigmoid and layer < last:
            for row in range(rows):
                for at in range(0, outputs, LANES):
                    place = y[0] + row * y[1] + at * FLOAT
                    store(place, outputs - at, sigmoid_of(load(place, outputs - at)))
        x = y


@helper
def backward(
    plan: Plan,
    x: Matrix,
    hidden: Matrix,
    gradient: Matrix,
    scratch: Matrix,
    x_gradient: Matrix,
    rows: int,
    sigmoid: bool,
) -> None:
    """Adds to the plan's gradients, and writes `x_gradient`. `scratch` is shaped as `hidden`."""
    last, zeros = len(plan) - 1, (0, 0)
    add_columns(plan[last, BIAS_GRADIENT], gradient, rows, plan[last, OUTPUTS])
    for layer in range(last, -1, -1):
        inputs, outputs = plan[layer, INPUTS], plan[layer, OUTPUTS]
        below, passed = x, x_gradient
        if layer:
            column = plan[layer - 1, COLUMN]
            below, passed = (hidden[0] + column, hidden[1]), (scratch[0] + column, scratch[1])
        sums = plan[layer, WEIGHTS_GRADIENT], inputs * FLOAT
        weights = plan[layer, WEIGHTS], inputs * FLOAT
        by_rows, by_columns = (gradient[0], gradient[1], FLOAT), (gradient[0], FLOAT, gradient[1])
        multiply(sums, sums, by_columns, below, (outputs, rows, inputs), NO_FLOOR)
        multiply(passed, zeros, by_rows, weights, (rows, outputs, inputs), NO_FLOOR)
        if layer:
            _through_activation(passed, below, rows, inputs, sigmoid)
            add_columns(plan[layer - 1, BIAS_GRADIENT], passed, rows, inputs)
        gradient = passed


@helper
def _through_activation(gradient: Matrix, y: Matrix, rows: int, width: int, sigmoid: bool) -> None:
    for row in range(rows):
        for at in range(0, width, LANES):
            place, count = gradient[0] + row * gradient[1] + at * FLOAT, width - at
            value, slope = load(y[0] + row * y[1] + at * FLOAT, count), load(place, count)
            if sigmoid:
                store(place, count, slope * value * (splat(1) - value))
            else:
                store(place, count, where_positive(value, slope))


@helper
def add_columns(target: int, matrix: Matrix, rows: int, width: int) -> None:
    for at in range(0, width, LANES):
        sums = load(target + at * FLOAT, width - at)
        for row in range(rows):
            sums += load(matrix[0] + row * matrix[1] + at * FLOAT, width - at)
        store(target + at * FLOAT, width - at, sums)
