"""The innermost loop of a matrix product: a tile of sums that stays in the registers."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from reclick.kernels import lanes
from reclick.kernels.lanes import VECTOR

_ROWS_A_POINTER = 3
"""An x86 address can add a row's stride once or twice, and registers for pointers are few."""


def tile(rows: int, vectors: int) -> Any:
    """An intrinsic for `out = max(start + a @ b, floor)`, on so many rows and whole vectors.

    It takes `out`, `start`, `a` and `b` as `multiply` does, and then the depth and the floor.
    """

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        out, start, a, b = (cgutils.unpack_tuple(builder, each) for each in given[:4])
        depth, floor = given[4], lanes.spread(builder, given[5])

        def moved(address: Any, stride: Any, row: int, vector: int = 0) -> Any:
            below = builder.add(address, builder.mul(stride, stride.type(row)))
            return builder.add(below, stride.type(vector * VECTOR))

        places = [(row, vector) for row in range(rows) for vector in range(vectors)]
        sums = {at: cgutils.alloca_once_value(builder, lanes.FORM(None)) for at in places}
        firsts = [moved(a[0], a[1], row) for row in range(0, rows, _ROWS_A_POINTER)]
        *lefts, right = (cgutils.alloca_once_value(builder, each) for each in (*firsts, b[0]))
        with cgutils.for_range(builder, depth):
            line = builder.load(right)
            loaded = [lanes.vector_at(builder, moved(line, b[1], 0, at)) for at in range(vectors)]
            builder.store(builder.add(line, b[1]), right)
            for group, left in enumerate(lefts):
                first = builder.load(left)
                builder.store(builder.add(first, a[2]), left)
                for row in range(rows)[group * _ROWS_A_POINTER :][:_ROWS_A_POINTER]:
                    number = lanes.number_at(builder, moved(first, a[1], row % _ROWS_A_POINTER))
                    for at, each in enumerate(loaded):
                        terms = lanes.spread(builder, number), each, builder.load(sums[row, at])
                        builder.store(lanes.multiply_add(builder, *terms), sums[row, at])
        with builder.if_then(cgutils.is_true(builder, start[0])):
            for (row, at), total in sums.items():
                added = lanes.vector_at(builder, moved(start[0], start[1], row, at))
                builder.store(builder.fadd(builder.load(total), added), total)
        for (row, at), total in sums.items():
            value = builder.load(total)
            value = builder.select(builder.fcmp_ordered(">", floor, value), floor, value)
            lanes.put_vector(builder, value, moved(out[0], out[1], row, at))
        return context.get_dummy_value()

    pair, triple = (
        types.containers.UniTuple(types.intp, 2),
        types.containers.UniTuple(types.intp, 3),
    )
    signature = types.void(pair, pair, triple, pair, types.intp, types.float32)
    return intrinsic(lambda _, out, start, a, b, depth, floor: (signature, generate))
