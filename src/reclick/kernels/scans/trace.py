"""Tracing a step: it runs once on tensors that hold line numbers in place of one row's values.

PyTorch itself slices, joins and reshapes those, so only arithmetic needs a rule.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reclick.kernels.scans import operations as kinds
from reclick.kernels.scans.operations import Table
from reclick.kernels.scans.program import Program

Step = Callable[[tuple[Tensor, ...], Tensor], tuple[Tensor, ...]]

_MOVES = frozenset(
    "__get__ __getitem__ cat chunk roll split transpose unbind unflatten".split()  # noqa: SIM905
)
_PROGRAM = ContextVar[Program]("program")


def traced(step: Step, state: Sequence[Tensor], tokens: Tensor) -> Program:
    """Its first lines are the state and the token, and its last operation is the new state."""
    program = Program()
    *old, token = (_Lines.of(program.new(1, *each.shape[1:])) for each in (*state, tokens))
    before = _PROGRAM.set(program)
    try:
        new = step(tuple(old), token)
        if [each.shape for each in new] != [each.shape for each in old]:
            raise ValueError("A step must give a state of the shape that it was given.")
        program.copied(np.concatenate([_lines(each) for each in new], axis=None))
    finally:
        _PROGRAM.reset(before)
    return program


class _Lines(Tensor):
    @classmethod
    def of(cls, lines: Table) -> Tensor:
        return torch.from_numpy(lines).as_subclass(cls)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in _MOVES:
            return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]
        if func.__name__ not in _RULES:
            raise NotImplementedError(f"A traced step cannot use {func.__name__}.")
        with torch._C.DisableTorchFunctionSubclass():
            return cls.of(_RULES[func.__name__](*args, **kwargs or {}))


def _lines(value: Any) -> Table:
    if isinstance(value, _Lines):
        with torch._C.DisableTorchFunctionSubclass():
            return value.numpy()
    return value if isinstance(value, np.ndarray) else _PROGRAM.get().shared(value)


def _each(kind: int, *values: Any) -> Table:
    return _PROGRAM.get().each(kind, *map(_lines, values))


def _products(kind: int, *pairs: tuple[Any, Any]) -> Table:
    factors = np.stack(np.broadcast_arrays(*(_lines(x) for pair in pairs for x in pair)), axis=-1)
    return _PROGRAM.get().summed(kind, factors[..., ::2], factors[..., 1::2])


def _add(left: Any, right: Any, sign: float = 1) -> Table:
    return _products(kinds.SCALED, (left, 1), (right, sign))


def _multiply(left: Any, right: Any) -> Table:
    return _each(kinds.SCALED if isinstance(right, int | float) else kinds.PRODUCTS, left, right)


def _divide(left: Any, right: Any) -> Table:
    is_number = isinstance(right, int | float)
    return _multiply(left, 1 / right if is_number else _each(kinds.RECIPROCAL, right))


def _lerp(start: Any, end: Any, weight: Any) -> Table:
    return _products(kinds.PRODUCTS, (start, 1), (weight, _add(end, start, -1)))


def _sum(value: Any, dim: int, keepdim: bool = False) -> Table:
    total = _PROGRAM.get().summed(kinds.SCALED, np.moveaxis(_lines(value), dim, -1), _lines(1))
    return np.expand_dims(total, dim) if keepdim else total


def _matmul(left: Any, right: Any) -> Table:
    rows, columns = _lines(left)[..., None, :], _lines(right).swapaxes(-1, -2)[..., None, :, :]
    return _PROGRAM.get().summed(kinds.PRODUCTS, rows, columns)


def _linear(inputs: Any, matrix: Tensor, added: Any) -> Table:
    return _PROGRAM.get().linear(_lines(inputs), matrix, _lines(added))


def _clamp(value: Any, lowest: float, highest: float) -> Table:
    if lowest != -highest:
        raise NotImplementedError("A traced step can only clamp evenly around 0.")
    return _each(kinds.CLAMP, value, highest)


def _highest(value: Any, dim: int) -> Table:
    lines = _lines(value)
    return reduce(partial(_each, kinds.MAXIMUM), np.split(lines, lines.shape[dim], dim))


def _softmax(value: Any, dim: int) -> Table:
    powers = _each(kinds.EXP, _add(value, _highest(value, dim), -1))
    return _divide(powers, _sum(powers, dim, keepdim=True))


def _argmax(value: Any, dim: int) -> Table:
    """How many values in a row, from the first on, are below the highest."""
    below = np.moveaxis(_each(kinds.ABOVE, _highest(value, dim), value), dim, 0)
    return reduce(lambda rest, first: _multiply(first, _add(rest, 1)), below[::-1])


def _one_hot(index: Any, classes: int) -> Table:
    distance = _add(_lines(index)[..., None], torch.arange(classes), -1)
    return _each(kinds.ABOVE, 0.5, _multiply(distance, distance))


_RULES: dict[str, Callable[..., Table]] = {
    "add": _add,
    "addmm": lambda added, inputs, matrix: _linear(inputs, matrix.T, added),
    "argmax": _argmax,
    "clamp": _clamp,
    "detach": partial(_each, kinds.DETACH),
    "div": _divide,
    "lerp": _lerp,
    "linear": _linear,
    "log": partial(_each, kinds.LOG),
    "matmul": _matmul,
    "mul": _multiply,
    "one_hot": _one_hot,
    "rsqrt": partial(_each, kinds.RSQRT),
    "sigmoid": partial(_each, kinds.SIGMOID),
    "softmax": _softmax,
    "softplus": partial(_each, kinds.SOFTPLUS),
    "square": lambda value: _multiply(value, value),
    "sub": partial(_add, sign=-1),
    "sum": _sum,
    "tanh": partial(_each, kinds.TANH),
    "type_as": lambda value, _: _lines(value),
}
