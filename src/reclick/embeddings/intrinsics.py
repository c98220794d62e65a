"""Operations on one row of a C-contiguous float32 matrix, for the kernels.

Left to itself, LLVM vectorises in strides longer than an embedding, and so not at all. Numba's
cache does not see this file: after an edit here, touch kernels.py.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_LANES = 8
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FUSED = ("contract", "reassoc")


class _Row:
    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        array = context.make_array(kinds[0])(context, builder, values[0])
        self.builder = builder
        self.width = builder.extract_value(array.shape, 1)
        row = context.cast(builder, values[1], kinds[1], types.intp)
        self.start = builder.gep(array.data, [builder.mul(row, self.width)])

    def at(self, column: Any, form: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(self.start, [column]), form.as_pointer())

    def load(self, column: Any, form: Any) -> Any:
        return self.builder.load(self.at(column, form), typ=form, align=4)

    def pieces(self) -> Iterator[tuple[Any, Any]]:
        """Emit two loops over the row, by whole vectors and by what is left: (column, form)."""
        whole = self.builder.and_(self.width, cgutils.intp_t(-_LANES))
        for lanes, begin, end in ((_LANES, cgutils.intp_t(0), whole), (1, whole, self.width)):
            with cgutils.for_range_slice(self.builder, begin, end, cgutils.intp_t(lanes)) as loop:
                yield loop[0], ir.VectorType(_FLOAT, lanes)


def _writer(adds: bool) -> Callable[..., None]:
    def typed(_context: Any, target: Any, to: Any, source: Any, at: Any, scale: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            written = _Row(context, builder, signature.args[:2], values[:2])
            read = _Row(context, builder, signature.args[2:4], values[2:4])
            for column, form in written.pieces():
                one = builder.insert_element(form(None), values[4], _INT(0))
                factor = builder.shuffle_vector(one, one, ir.VectorType(_INT, form.count)(None))
                piece = builder.fmul(read.load(column, form), factor, flags=_FUSED)
                if adds:
                    piece = builder.fadd(piece, written.load(column, form), flags=_FUSED)
                builder.store(piece, written.at(column, form), align=4)
            return context.get_dummy_value()

        return types.void(target, to, source, at, types.float32), generate

    return intrinsic(typed)  # type: ignore[no-any-return]


def _sum_of_squares(_context: Any, matrix: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row, totals = _Row(context, builder, signature.args, values), {}
        for lanes in (_LANES, 1):
            totals[lanes] = cgutils.alloca_once_value(builder, ir.VectorType(_FLOAT, lanes)(None))
        for column, form in row.pieces():
            piece, total = row.load(column, form), totals[form.count]
            square = builder.fmul(piece, piece, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), square, flags=_FUSED), total)
        result = _FLOAT(0)
        for lanes, total in totals.items():
            for lane in range(lanes):
                part = builder.extract_element(builder.load(total), _INT(lane))
                result = builder.fadd(result, part, flags=_FUSED)
        return result

    return types.float32(matrix, at), generate


def _prefetch(_context: Any, matrix: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        form = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0")
        start = _Row(context, builder, signature.args, values).start
        for_reading, keep_cached, data_cache = _INT(0), _INT(3), _INT(1)
        pointer = builder.bitcast(start, cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, keep_cached, data_cache])
        return context.get_dummy_value()

    return types.void(matrix, at), generate


set_row = _writer(adds=False)
"""(target, i, source, j, scale): target[i] = scale * source[j]"""
add_row = _writer(adds=True)
"""(target, i, source, j, scale): target[i] += scale * source[j]"""
sum_of_squares = intrinsic(_sum_of_squares)
prefetch = intrinsic(_prefetch)
