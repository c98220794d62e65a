"""A matrix product for blocks that lie in the cache.

A library's product is quick on large matrices, but cannot be called on one history at a time, nor
keep a block in the cache from one layer to the next.
"""

from typing import Any, TypeAlias

from reclick.jit import helper, inlined
from reclick.kernels.lanes import (
    FLOAT,
    LANES,
    VECTOR,
    at_least,
    load,
    peek,
    splat,
    stack_space,
    store,
)

Matrix: TypeAlias = tuple[int, int]
"""An address, and the bytes from one row to the next."""
Strided: TypeAlias = tuple[int, int, int]
"""And the bytes from one column to the next, so that transposing is free."""

NO_FLOOR = float("-inf")

_ROWS = 6
"""Six rows of two vectors fill twelve of AVX2's sixteen registers."""
_DEPTH = 4096 // (2 * LANES)
_FIRST_LEVEL_CACHE = 32_768
_panel = stack_space(_DEPTH * 2 * LANES)


@helper
def multiply(
    out: Matrix, start: Matrix, a: Strided, b: Matrix, shape: tuple[int, int, int], floor: float
) -> None:
    """out = max(start + a @ b, floor), for `shape` (rows, depth, columns).

    `start` may be `out`, one row with a stride of 0, or the address 0 for zeros.
    """
    rows, depth, columns = shape
    panel, pieces = _panel(), max(-(-depth // _DEPTH), 1)
    # Rows of b that lie far apart would evict each other.
    packs = rows > 4 * _ROWS and depth * b[1] > _FIRST_LEVEL_CACHE
    for piece in range(pieces):
        first = depth * piece // pieces
        deep = depth * (piece + 1) // pieces - first
        source = out if piece else start
        lowest = floor if piece == pieces - 1 else NO_FLOOR
        column = 0
        while column < columns:
            count = 2 * LANES if columns - column >= 2 * LANES else min(columns - column, LANES)
            right = b[0] + first * b[1] + column * FLOAT, b[1]
            if packs and count > LANES:
                for k in range(deep):
                    store(panel + 2 * k * VECTOR, LANES, load(right[0] + k * b[1], LANES))
                    second = load(right[0] + k * b[1] + VECTOR, LANES)
                    store(panel + (2 * k + 1) * VECTOR, LANES, second)
                right = panel, 2 * VECTOR
            target = out[0] + column * FLOAT, out[1]
            added = (source[0] + column * FLOAT if source[0] else 0), source[1]
            left = a[0] + first * a[2], a[1], a[2]
            if count > LANES:
                _two_vectors(target, added, left, right, rows, deep, lowest)
            else:
                _one_vector(target, added, left, right, rows, deep, lowest, count)
            column += count


@helper
def _two_vectors(
    out: Matrix, start: Matrix, a: Strided, b: Matrix, rows: int, depth: int, floor: float
) -> None:
    for row in range(0, rows, _ROWS):
        p0, p1, p2, p3, p4, p5 = _row_addresses(a, row, rows)
        l0 = l1 = l2 = l3 = l4 = l5 = r0 = r1 = r2 = r3 = r4 = r5 = splat(0)
        for k in range(depth):
            left, right = load(b[0] + k * b[1], LANES), load(b[0] + k * b[1] + VECTOR, LANES)
            x = splat(peek(p0 + k * a[2]))
            l0, r0 = l0 + x * left, r0 + x * right
            x = splat(peek(p1 + k * a[2]))
            l1, r1 = l1 + x * left, r1 + x * right
            x = splat(peek(p2 + k * a[2]))
            l2, r2 = l2 + x * left, r2 + x * right
            x = splat(peek(p3 + k * a[2]))
            l3, r3 = l3 + x * left, r3 + x * right
            x = splat(peek(p4 + k * a[2]))
            l4, r4 = l4 + x * left, r4 + x * right
            x = splat(peek(p5 + k * a[2]))
            l5, r5 = l5 + x * left, r5 + x * right
        _finish(out, start, row, rows, 0, LANES, floor, (l0, l1, l2, l3, l4, l5))
        _finish(out, start, row, rows, VECTOR, LANES, floor, (r0, r1, r2, r3, r4, r5))


@helper
def _one_vector(
    out: Matrix,
    start: Matrix,
    a: Strided,
    b: Matrix,
    rows: int,
    depth: int,
    floor: float,
    count: int,
) -> None:
    for row in range(0, rows, _ROWS):
        p0, p1, p2, p3, p4, p5 = _row_addresses(a, row, rows)
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
        for k in range(depth):
            right, at = load(b[0] + k * b[1], count), k * a[2]
            s0, s1 = s0 + splat(peek(p0 + at)) * right, s1 + splat(peek(p1 + at)) * right
            s2, s3 = s2 + splat(peek(p2 + at)) * right, s3 + splat(peek(p3 + at)) * right
            s4, s5 = s4 + splat(peek(p4 + at)) * right, s5 + splat(peek(p5 + at)) * right
        _finish(out, start, row, rows, 0, count, floor, (s0, s1, s2, s3, s4, s5))


@inlined
def _row_addresses(a: Strided, row: int, rows: int) -> tuple[int, ...]:
    """Past the end, the last row stands in, and its results are dropped."""
    first, last, step = a[0] + row * a[1], a[0] + (rows - 1) * a[1], a[1]
    return (
        first,
        min(first + step, last),
        min(first + 2 * step, last),
        min(first + 3 * step, last),
        min(first + 4 * step, last),
        min(first + 5 * step, last),
    )


@inlined
def _finish(
    out: Matrix, start: Matrix, row: int, rows: int, at: int, count: int, floor: float, sums: Any
) -> None:
    for i in range(_ROWS):
        if row + i < rows:
            value = sums[i]
            if start[0]:
                value += load(start[0] + (row + i) * start[1] + at, count)
            store(out[0] + (row + i) * out[1] + at, count, at_least(value, splat(floor)))
