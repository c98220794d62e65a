"""ONNX for the operations where the exporter's own is missing, slow or unsafe."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18

OPSET = 18

op: Any = opset18


def _owners(repeats: Any, output_size: Any = None) -> Any:
    """The exporter's own compares every row with every token."""
    stops = op.CumSum(repeats, op.Constant(value_int=0))
    size = op.Add(op.ReduceSum(repeats), op.Constant(value_ints=[1]))
    blank = op.ConstantOfShape(size, value=ir.tensor([0], ir.DataType.INT64))
    ones = op.Expand(op.Constant(value_int=1), op.Shape(stops))
    ended = op.CumSum(op.ScatterElements(blank, stops, ones, reduction="add"), 0)
    return op.Slice(ended, [0], [-1])


def _index_add(self: Any, dim: int, index: Any, source: Any, alpha: float = 1) -> Any:
    """The exporter's own is a ScatterND, whose threads race where an index comes twice."""
    shape = [1] * len(self.shape)
    shape[dim] = -1
    places = op.Expand(op.Reshape(index, op.Constant(value_ints=shape)), op.Shape(source))
    scaled = source if alpha == 1 else op.Mul(source, op.CastLike(alpha, source))
    return op.ScatterElements(self, places, scaled, axis=dim, reduction="add")


def _stable_sort(self: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """TopK puts the earlier of two equal values first."""
    count = op.Gather(op.Shape(self), op.Constant(value_ints=[dim]))
    return op.TopK(self, count, axis=dim, largest=descending)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.repeat_interleave.Tensor: _owners,
    torch.ops.aten.index_add.default: _index_add,
    torch.ops.aten.sort.stable: _stable_sort,
}
