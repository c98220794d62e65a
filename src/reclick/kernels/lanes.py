"""A vector register of float32 as a Numba type, and the few operations that the kernels need.

Left to itself, LLVM vectorises in strides longer than an embedding or a narrow layer, and so not
at all. Memory is named by its address, since Numba counts references to every slice of an array.
Nothing is checked: a kernel's caller answers for the shapes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model

_HOST = codegen.get_host_cpu_features()
_TARGET = _HOST if config.CPU_FEATURES is None else config.CPU_FEATURES
"""What Numba compiles for. With NUMBA_CPU_NAME=generic, that is less than the host has."""
HAS_AVX2 = "+avx2" in _TARGET.split(",")
LANES = 16 if "+avx512f" in _TARGET.split(",") else 8
HAS_BFLOAT16 = "+avx512bf16" in _HOST.split(",")
"""PyTorch uses it, whatever Numba's target."""
IS_AMD = "+sse4a" in _HOST.split(",")
FLOAT = 4
"""Bytes."""
VECTOR = LANES * FLOAT

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
FORM, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_FUSED = ("contract", "reassoc")


class _VectorType(types.Type):
    pass


_V, _F, _I = _VectorType(f"Vector{LANES}"), types.float32, types.intp
_POINTER = types.misc.CPointer(_F)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FORM))


def _operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes an intrinsic of `emit(builder, *values)`."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            result = emit(builder, *values)
            return context.get_dummy_value() if signature.return_type is types.void else result

        typed = signature, generate
        by_count = (
            lambda _: typed,
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        )
        return intrinsic(by_count[len(signature.args)])

    return define


def spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, _INTS(None))


def _at(builder: Any, address: Any, form: Any = FORM) -> Any:
    return builder.inttoptr(address, form.as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    form = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, form, name), values)


def vector_at(builder: Any, address: Any) -> Any:
    return builder.load(_at(builder, address), typ=FORM, align=FLOAT)


def number_at(builder: Any, address: Any) -> Any:
    return builder.load(_at(builder, address, _FLOAT), typ=_FLOAT, align=FLOAT)


def put_vector(builder: Any, vector: Any, address: Any) -> None:
    builder.store(vector, _at(builder, address), align=FLOAT)


def multiply_add(builder: Any, left: Any, right: Any, added: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", FORM, left, right, added)


def _first(builder: Any, count: Any) -> Any:
    places = _INTS([_INT(lane) for lane in range(LANES)])
    return builder.icmp_signed("<", places, spread(builder, builder.trunc(count, _INT)))


def _is_whole(builder: Any, count: Any) -> Any:
    return builder.icmp_signed(">=", count, count.type(LANES))


@_operation(_V(_F))
def splat(builder: Any, value: Any) -> Any:
    return spread(builder, value)


@_operation(_F(_I))
def peek(builder: Any, address: Any) -> Any:
    return number_at(builder, address)


@_operation(types.int32(_I, _I))
def peek_id(builder: Any, address: Any, at: Any) -> Any:
    return builder.load(builder.gep(_at(builder, address, _INT), [at]))


@_operation(_I(_I, _I))
def peek_index(builder: Any, address: Any, at: Any) -> Any:
    return builder.load(builder.gep(_at(builder, address, at.type), [at]))


@_operation(_V(_I, _I))
def load(builder: Any, address: Any, count: Any) -> Any:
    """The first `count` numbers, or all that fit, and zeros after them."""
    pointer, result = _at(builder, address), cgutils.alloca_once(builder, FORM)
    with builder.if_else(_is_whole(builder, count), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(pointer, typ=FORM, align=FLOAT), result)
        with part:
            masked = pointer, _INT(FLOAT), _first(builder, count), FORM(None)
            builder.store(_call(builder, f"llvm.masked.load.v{LANES}f32.p0", FORM, *masked), result)
    return builder.load(result)


@_operation(types.void(_I, _I, _V))
def store(builder: Any, address: Any, count: Any, vector: Any) -> None:
    pointer = _at(builder, address)
    with builder.if_else(_is_whole(builder, count), likely=True) as (whole, part):
        with whole:
            builder.store(vector, pointer, align=FLOAT)
        # A masked store is slow on AMD's processors, and a width of 1 is common.
        with part, builder.if_else(builder.icmp_signed("==", count, count.type(1))) as (one, more):
            with one:
                builder.store(
                    builder.extract_element(vector, _INT(0)), _at(builder, address, _FLOAT)
                )
            with more:
                masked = vector, pointer, _INT(FLOAT), _first(builder, count)
                _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *masked)


@_operation(_F(_V))
def total(builder: Any, vector: Any) -> Any:
    for half in (LANES >> level for level in range(1, LANES.bit_length())):
        partners = _INTS([_INT(lane ^ half) for lane in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, _INT(0))


@_operation(_V(_V, _V))
def at_least(builder: Any, vector: Any, floor: Any) -> Any:
    """A NaN stays one."""
    return builder.select(builder.fcmp_ordered(">", floor, vector), floor, vector)


@_operation(_V(_V, _V))
def at_most(builder: Any, vector: Any, ceiling: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", ceiling, vector), ceiling, vector)


@_operation(_V(_V, _V))
def where_positive(builder: Any, test: Any, vector: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, FORM(None)), vector, FORM(None))


@_operation(_V(_V))
def root(builder: Any, vector: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{LANES}f32", FORM, vector)


@_operation(_V(_V))
def rounded(builder: Any, vector: Any) -> Any:
    return _call(builder, f"llvm.rint.v{LANES}f32", FORM, vector)


@_operation(_V(_V))
def power_of_two(builder: Any, exponents: Any) -> Any:
    """For whole numbers from -126 to 127."""
    biased = builder.add(builder.fptosi(exponents, _INTS), spread(builder, _INT(127)))
    return builder.bitcast(builder.shl(biased, spread(builder, _INT(23))), FORM)


@_operation(types.void(_I))
def prefetch(builder: Any, address: Any) -> None:
    for_reading, keep_cached, data_cache = _INT(0), _INT(3), _INT(1)
    pointer = _at(builder, address, ir.IntType(8))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, keep_cached, data_cache)


def stack_space(numbers: int) -> Any:
    """An intrinsic that gives the address of so many numbers in its caller's frame."""

    def emit(builder: Any) -> Any:
        space = cgutils.alloca_once(builder, FORM, size=numbers // LANES)
        return builder.ptrtoint(space, cgutils.intp_t)

    return _operation(_I())(emit)


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    apply = _operation(_V(_V, _V))(lambda b, x, y: getattr(b, instruction)(x, y, flags=_FUSED))
    overload(symbol)(lambda x, y: (lambda x, y: apply(x, y)) if x == y == _V else None)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


@_operation(types.void(_I, _I, _I, _I))
def transpose_tile(builder: Any, target: Any, step: Any, source: Any, source_step: Any) -> None:
    """`LANES` rows of `LANES` numbers. The steps are the bytes from one row to the next."""

    def row(first: Any, stride: Any, at: int) -> Any:
        return _at(builder, builder.add(first, builder.mul(stride, stride.type(at))))

    rows = [
        builder.load(row(source, source_step, at), typ=FORM, align=FLOAT) for at in range(LANES)
    ]
    half = LANES // 2
    zips = [
        _INTS([_INT(start + lane // 2 + lane % 2 * LANES) for lane in range(LANES)])
        for start in (0, half)
    ]
    for _ in range(LANES.bit_length() - 1):
        rows = [
            builder.shuffle_vector(rows[at], rows[at + half], z) for at in range(half) for z in zips
        ]
    for at, each in enumerate(rows):
        builder.store(each, row(target, step, at), align=FLOAT)


@_operation(types.boolean(_I, _I, _I))
def swap_if(builder: Any, address: Any, expected: Any, new: Any) -> Any:
    """Atomically, on an int64."""
    found = builder.cmpxchg(_at(builder, address, new.type), expected, new, "seq_cst", "seq_cst")
    return builder.extract_value(found, 1)


@_operation(types.void(_I))
def count_up(builder: Any, address: Any) -> None:
    builder.atomic_rmw("add", _at(builder, address, address.type), address.type(1), "seq_cst")


@_operation(_I(_I))
def watch(builder: Any, address: Any) -> Any:
    """An int64 that another thread writes. For x86, where it also rests the core for a moment."""
    _call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    return builder.load_atomic(_at(builder, address, address.type), "acquire", 8, typ=address.type)


@_operation(types.int32(types.int32, types.int32))
def swap_float_mode(builder: Any, kept: Any, added: Any) -> Any:
    """For x86: set its control register to (now & `kept`) | `added`, and give what it was."""
    place = cgutils.alloca_once(builder, _INT)
    _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), place)
    before = builder.load(place)
    builder.store(builder.or_(builder.and_(before, kept), added), place)
    _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), place)
    return before


@_operation(_POINTER(_I))
def floats_at(builder: Any, address: Any) -> Any:
    """A pointer, to index or for `numba.carray`."""
    return _at(builder, address, _FLOAT)
