"""Scoring with `dnn`: a block of rows goes from its IDs to its outputs without leaving the cache.

One user's candidates share a history, so it can be folded into the first layer. A pooled value v
adds v times its weights to the bias, and v times its product's weights to the candidate's.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.jit import helper, kernel
from reclick.kernels import layers, reads
from reclick.kernels.lanes import FLOAT, LANES, load, peek, store
from reclick.kernels.layers import BIAS, INPUTS, OUTPUTS, TRANSPOSED, Plan
from reclick.kernels.rows import add_row, address, from_row, row_at, set_row

Array = NDArray[Any]

BLOCK = 48
POOLED, PRODUCT, CANDIDATE = range(3)
"""The columns of `Flat.views`: where each of these begins in a row. `PRODUCT` may be -1."""


class Flat(NamedTuple):
    """A batch's inputs. A row has its fields, then its dense inputs, and then its histories."""

    fields: reads.Reads
    pooled: reads.Reads
    """In both, `ANSWER` is the byte where the answer begins in a row."""
    views: Array
    """A row for each of `pooled`."""
    dense: Array
    embedded: int
    """The width of the fields."""
    owners: Array
    """Each row's list, if `pooled` reads every list once for folding. Otherwise empty."""


@kernel
def score(
    plan: Plan, flat: Flat, first: int, end: int, x: Array, hidden: Array, folded: Array,
    out: Array, sigmoid: bool,
) -> None:  # fmt: skip
    """`x` and `hidden` have room for a block, and `folded` for a first layer and its bias."""
    own, owners = plan.copy(), flat.owners
    if len(owners):
        own[0, INPUTS] = flat.embedded + flat.dense.shape[1]
        own[0, TRANSPOSED], own[0, BIAS] = row_at(folded, 1), row_at(folded, 0)
        set_row(own[0, TRANSPOSED], plan[0, TRANSPOSED], own[0, INPUTS] * plan[0, OUTPUTS], 1)
    row = first
    while row < end:
        stop = min(row + BLOCK, end)
        if len(owners):
            while owners[stop - 1] != owners[row]:
                stop -= 1
            if row == first or owners[row] != owners[row - 1]:
                _answer(flat.pooled, owners[row], owners[row] + 1, x)
                _fold(plan, flat, address(x), folded)
        _answer(flat.fields, row, stop, x)
        for at in range(row, stop):
            target = row_at(x, at - row) + flat.embedded * FLOAT
            set_row(target, row_at(flat.dense, at), flat.dense.shape[1], 1)
        if not len(owners):
            _answer(flat.pooled, row, stop, x)
            _multiply(flat, x, stop - row)
        given = from_row(x, 0), from_row(hidden, 0), from_row(out, row)
        layers.forward(own, *given, stop - row, sigmoid)
        row = stop


@helper
def _answer(asked: reads.Reads, first: int, end: int, x: Array) -> None:
    """Into the first rows of `x`."""
    read = np.empty(asked.shape[1], np.int64)
    for at in range(len(asked)):
        for column in range(len(read)):
            read[column] = asked[at, column]
        read[reads.ANSWER] += row_at(x, -first)
        read[reads.STRIDE] = x.shape[1] * FLOAT
        reads.answer_rows(read, first, end)


@helper
def _multiply(flat: Flat, x: Array, rows: int) -> None:
    views = flat.views
    for row in range(rows):
        for view in range(len(views)):
            width = flat.pooled[view, reads.WIDTH] if views[view, PRODUCT] >= 0 else 0
            for at in range(0, width, LANES):
                values, count = row_at(x, row) + at * FLOAT, width - at
                pooled = load(values + views[view, POOLED] * FLOAT, count)
                candidate = load(values + views[view, CANDIDATE] * FLOAT, count)
                store(values + views[view, PRODUCT] * FLOAT, count, pooled * candidate)


@helper
def _fold(plan: Plan, flat: Flat, values: int, folded: Array) -> None:
    views, units = flat.views, plan[0, OUTPUTS]
    weights, line, bias = plan[0, TRANSPOSED], units * FLOAT, address(folded)
    set_row(bias, plan[0, BIAS], units, 1)
    set_row(bias + line, weights, flat.embedded * units, 1)
    for view in range(len(views)):
        pooled, product, candidate = (
            views[view, POOLED],
            views[view, PRODUCT],
            views[view, CANDIDATE],
        )
        for at in range(flat.pooled[view, reads.WIDTH]):
            value = peek(values + (pooled + at) * FLOAT)
            add_row(bias, weights + (pooled + at) * line, units, value)
            if product >= 0:
                target = bias + (1 + candidate + at) * line
                add_row(target, weights + (product + at) * line, units, value)
