"""The whole model as one ONNX graph: lookups, each member's network, their mean, calibration."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType
from onnx_ir.passes import common as passes
from torch import Tensor

from reclick.data import score_column
from reclick.model.predictor import Predictor
from reclick.networks import Network
from reclick.serving.export.builder import Builder
from reclick.serving.export.lookups import Columns, GraphBank
from reclick.serving.export.manifest import GRAPH, OUTPUT, WEIGHTS, GraphInput
from reclick.serving.export.tables import Banks
from reclick.serving.export.trace import WEIGHT_PREFIX, Traced, trace
from reclick.serving.export.traced_inputs import Slot

_IR_VERSION = 10
_ALIGNMENT = 1 << 16
"""So that the runtime can map a table, on Windows too, and need not read it."""


def write_graph(predictor: Predictor, banks: Banks, folder: Path) -> tuple[GraphInput, ...]:
    traced, op = trace(predictor), Builder()
    columns = Columns(op, predictor)
    readers = {at: GraphBank(op, columns, banks, at) for at in banks}
    members = [
        _member(op, traced, f"member{at}", predictor.networks[network], columns, readers[bank])
        for at, (network, bank) in enumerate(predictor.pairs)
    ]
    total = op("Sum", *(op("Cast", raw, to=DataType.DOUBLE) for raw in members))
    raw = op("Div", op("Slice", total, [1], columns.rows), float(len(members)))
    lines, names = predictor.calibration.each, map(score_column, predictor.outcomes)
    for name, at in [(OUTPUT, 0), *zip(names, range(len(lines)), strict=False)]:
        score, line = op("Gather", raw, at, axis=1), lines[at]
        if line.meaning != "value":
            score = op("Sigmoid", op("Add", op("Mul", score, line.slope), line.intercept))
        score.name, score.dtype, score.shape = name, DataType.DOUBLE, ir.Shape(["rows"])
        op.graph.outputs.append(score)

    model = ir.Model(op.graph, ir_version=_IR_VERSION, producer_name="reclick")
    passes.RemoveUnusedNodesPass()(model)
    passes.NameFixPass()(model)
    ir.save(model, folder / GRAPH, external_data=WEIGHTS, alignment=_ALIGNMENT)
    return tuple(columns.inputs.values())


def _member(
    op: Builder, traced: Traced, name: str, network: Network[Any], columns: Columns, bank: GraphBank
) -> ir.Value:
    """Add a copy of the traced graph, with this network's weights and this bank's answers."""
    graph = traced.graph.clone()
    for node in graph.all_nodes():
        # The tracer's notes hold this machine's paths, and its sizes are the example's symbols.
        node.metadata_props.clear()
        for value in node.outputs:
            value.metadata_props.clear()
            # A Loop's body may not use a name that any other member does.
            value.name, value.shape = f"{name}/{value.name}", None
    own = dict(network.named_parameters()) | dict(network.named_buffers())
    for key, value in graph.initializers.items():
        assert value.const_value is not None
        weights = own.get(key.removeprefix(WEIGHT_PREFIX))
        array = value.const_value.numpy() if weights is None else weights.detach().cpu().numpy()
        value.replace_all_uses_with(op.weights(f"{name}/{key}", np.asarray(array, order="C")))
    for value, (slot, example) in zip(graph.inputs, traced.slots.items(), strict=True):
        if value.uses():
            given = _fill(slot, example, network, columns, bank)
            value.replace_all_uses_with(op("Cast", given, to=value.dtype))
    nodes, raw = list(graph), graph.outputs.pop()
    graph.remove(nodes)
    op.graph.extend(nodes)
    return raw


def _fill(
    slot: Slot, example: Tensor, network: Network[Any], columns: Columns, bank: GraphBank
) -> ir.Value:
    if slot.kind == "labels" or not example.numel():
        return columns.zeros(*example.shape[1:])
    if slot.kind == "lookup":
        return bank.answer(network.lookups[slot.name])
    if slot.kind == "places":
        return columns.places(slot.name)
    return columns.given(slot.kind, slot.name or None)
