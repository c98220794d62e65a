"""A recurrence as an ONNX Loop, so that a history may have any length.

One step is traced between two marks, and what lies between them then becomes the Loop's body.
"""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor

DOMAIN = "reclick"


def begin(steps: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The number of the step, from 0, and the state that it starts with."""
    at, *held = _mark("Begin", [steps, *state], [each.shape for each in (steps, *state)])
    return at, tuple(held)


def end(at: Tensor, state: Sequence[Tensor], steps: int) -> tuple[tuple[Tensor, ...], Tensor]:
    """The state after the last step, and its first part after each: (steps, rows, ...)."""
    shapes = [*(part.shape for part in state), (steps, *state[0].shape)]
    *last, firsts = _mark("End", [*state, at], shapes, [*state, state[0]])
    return tuple(last), firsts


def _mark(
    name: str, inputs: list[Tensor], shapes: list[Any], like: list[Tensor] | None = None
) -> Sequence[Tensor]:
    dtypes = [each.dtype for each in like or inputs]
    return torch.onnx.ops.symbolic_multi_out(
        f"{DOMAIN}::{name}", inputs, dtypes=dtypes, shapes=shapes, version=1
    )


def close_loops(graph: ir.Graph) -> None:
    for node in list(graph):
        if (node.domain, node.op_type) == (DOMAIN, "End"):
            _close(graph, node)
    graph.opset_imports.pop(DOMAIN, None)
    graph.sort()


def _close(graph: ir.Graph, end: ir.Node) -> None:
    *state, at = (value for value in end.inputs if value is not None)
    begin = at.producer()
    assert begin is not None
    inside = {begin}
    for node in graph:
        if node is not end and any(each in inside for each in node.predecessors()):
            inside.add(node)
    body = [node for node in graph if node in inside and node is not begin]
    going = ir.val("going", ir.DataType.BOOL, [])
    taken = [ir.val(f"{each.name}_in", each.dtype, each.shape) for each in begin.outputs]
    ir.convenience.replace_all_uses_with(begin.outputs, taken)
    given = [ir.node("Identity", [each]) for each in (going, *state, state[0])]
    steps, *start = begin.inputs
    for node in body:
        graph.remove(node)
    subgraph = ir.Graph(
        [taken[0], going, *taken[1:]],
        [node.outputs[0] for node in given],
        nodes=[*body, *given],
        name=f"step_of_{end.name}",
    )
    loop = ir.node("Loop", [steps, None, *start], {"body": subgraph}, num_outputs=len(end.outputs))
    ir.convenience.replace_nodes_and_values(
        graph, end, [begin, end], [loop], end.outputs, loop.outputs
    )
