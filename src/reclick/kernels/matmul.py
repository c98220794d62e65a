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
from reclick.kernels.rows import set_row
from reclick.kernels.tiles import tile

Matrix: TypeAlias = tuple[int, int]
"""An address, and the bytes from one row to the next."""
Strided: TypeAlias = tuple[int, int, int]
"""And the bytes from one column to the next, so that transposing is free."""

NO_FLOOR = float("-inf")

_ROWS = 6
"""Six rows of two vectors fill twelve of AVX2's sixteen registers."""
_TALL, _SHORT, _HAS_MANY_REGISTERS = 12, 8, LANES == 16
"""AVX-512 has 32, and more rows at a time spare the second-level cache."""
_tall, _short, _tall_and_narrow = tile(_TALL, 2), tile(_SHORT, 2), tile(_TALL, 1)
_PAIR = 2 * LANES
_FIRST_LEVEL_CACHE = 32_768
_DEPTH, _PACKED = 256, 49_152
"""The most rows and the most numbers of b that are packed at once, to stay in the second level."""
_packed_b, _packed_a = stack_space(_PACKED), stack_space(_DEPTH * LANES)


@helper
def multiply(
    out: Matrix, start: Matrix, a: Strided, b: Matrix, shape: tuple[int, int, int], floor: float
) -> None:
    """out = max(start + a @ b, floor), for `shape` (rows, depth, columns).

    `start` may be `out`, one row with a stride of 0, or the address 0 for zeros.
    """
    rows, depth, columns = shape
    paired = columns - columns % _PAIR
    # A deep product is summed in pieces for any number of rows, so that equal rows round alike.
    may_pack = rows > 4 * _ROWS or depth > _DEPTH
    if may_pack and depth * b[1] > _FIRST_LEVEL_CACHE and paired > 4 * _PAIR:
        _in_packed_pieces(out, start, a, b, (rows, depth, paired), floor)
    else:
        for at in range(0, paired, _PAIR):
            row = 0
            while row < rows:
                strip = a[0] + row * a[1], a[1], a[2]
                places = _moved(out, row, at), _moved(start, row, at)
                _two_vectors(*places, strip, _moved(b, 0, at), rows - row, depth, floor)
                row += _height(rows - row)
    for at in range(paired, columns, LANES):
        row = 0
        while row < rows:
            strip, right = (a[0] + row * a[1], a[1], a[2]), _moved(b, 0, at)
            places = _moved(out, row, at), _moved(start, row, at)
            if rows - row >= _TALL and columns - at >= LANES:
                _tall_and_narrow(places[0], places[1], strip, right, depth, floor)
                row += _TALL
            else:
                _one_vector(*places, strip, right, rows - row, depth, floor, columns - at)
                row += _ROWS


@helper
def _in_packed_pieces(
    out: Matrix, start: Matrix, a: Strided, b: Matrix, shape: tuple[int, int, int], floor: float
) -> None:
    """Rows of a large b lie far apart, and would evict each other, so its pieces are copied."""
    (rows, depth, columns), packed, packed_strip = shape, _packed_b(), _packed_a()
    pieces = -(-depth // _DEPTH)
    for piece in range(pieces):
        first = depth * piece // pieces
        deep = depth * (piece + 1) // pieces - first
        source, lowest = out if piece else start, floor if piece == pieces - 1 else NO_FLOOR
        pairs = columns // _PAIR
        runs = -(-pairs // (_PACKED // deep // _PAIR))
        for run in range(runs):
            begin, end = pairs * run // runs * _PAIR, pairs * (run + 1) // runs * _PAIR
            for k in range(deep):
                for at in range(begin, end, _PAIR):
                    target = packed + ((at - begin) * deep + k * _PAIR) * FLOAT
                    set_row(target, _moved(b, first + k, at)[0], _PAIR, 1)
            row = 0
            while row < rows:
                strip = a[0] + row * a[1] + first * a[2], a[1], a[2]
                if a[1] == FLOAT and row + LANES <= rows:
                    for k in range(deep):
                        store(packed_strip + k * VECTOR, LANES, load(strip[0] + k * a[2], LANES))
                    strip = packed_strip, a[1], VECTOR
                for at in range(begin, end, _PAIR):
                    panel = packed + (at - begin) * deep * FLOAT, 2 * VECTOR
                    places = _moved(out, row, at), _moved(source, row, at)
                    _two_vectors(*places, strip, panel, rows - row, deep, lowest)
                row += _height(rows - row)


@inlined
def _moved(matrix: Matrix, row: int, column: int) -> Matrix:
    return matrix[0] + row * matrix[1] + column * FLOAT if matrix[0] else 0, matrix[1]


@inlined
def _height(rows: int) -> int:
    """How many of the `rows` that are left `_two_vectors` takes. 16 are two short tiles."""
    if _HAS_MANY_REGISTERS and rows >= _SHORT:
        return _TALL if rows >= _TALL and rows != 2 * _SHORT else _SHORT
    return _ROWS


@inlined
def _two_vectors(
    out: Matrix, start: Matrix, a: Strided, b: Matrix, rows: int, depth: int, floor: float
) -> None:
    if _height(rows) == _TALL:
        _tall(out, start, a, b, depth, floor)
        return
    if _height(rows) == _SHORT:
        _short(out, start, a, b, depth, floor)
        return
    p0, p1, p2, p3, p4, p5 = _row_addresses(a, rows)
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
    _finish(out, start, rows, 0, LANES, floor, (l0, l1, l2, l3, l4, l5))
    _finish(out, start, rows, VECTOR, LANES, floor, (r0, r1, r2, r3, r4, r5))


@inlined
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
    p0, p1, p2, p3, p4, p5 = _row_addresses(a, rows)
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
    for k in range(depth):
        right, at = load(b[0] + k * b[1], count), k * a[2]
        s0, s1 = s0 + splat(peek(p0 + at)) * right, s1 + splat(peek(p1 + at)) * right
        s2, s3 = s2 + splat(peek(p2 + at)) * right, s3 + splat(peek(p3 + at)) * right
        s4, s5 = s4 + splat(peek(p4 + at)) * right, s5 + splat(peek(p5 + at)) * right
    _finish(out, start, rows, 0, count, floor, (s0, s1, s2, s3, s4, s5))


@inlined
def _row_addresses(a: Strided, rows: int) -> tuple[int, ...]:
    """Past the end, the last row stands in, and its results are dropped."""
    first, last, step = a[0], a[0] + (rows - 1) * a[1], a[1]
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
    out: Matrix, start: Matrix, rows: int, at: int, count: int, floor: float, sums: Any
) -> None:
    for i in range(_ROWS):
        if i < rows:
            value = sums[i]
            if start[0]:
                value += load(start[0] + i * start[1] + at, count)
            store(out[0] + i * out[1] + at, count, at_least(value, splat(floor)))
