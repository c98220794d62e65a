"""The graph's inputs, and what a bank and `Inputs` would make of them.

A made-up row with two IDs in each list goes before the batch. So no tensor is ever empty or of
size 1, which are the sizes that a trace does not hold for.
"""

import re
from functools import cache

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from reclick.embeddings import Field, Lookup
from reclick.embeddings.lookup import LENGTH_EXPONENTS
from reclick.model.predictor import Predictor
from reclick.serving.export.builder import Builder
from reclick.serving.export.manifest import GraphInput, Kind
from reclick.serving.export.tables import Banks

_MADE_UP_IDS = 2


class Columns:
    """Each input is added to the graph when it is first asked for."""

    def __init__(self, op: Builder, predictor: Predictor) -> None:
        self._op, self._dense = op, predictor.networks[0].layout.dense
        self.lists = {c.name for c in predictor.pipeline.schema.features if c.has_many_ids}
        self.inputs: dict[str, GraphInput] = {}
        self.given, self.stops = cache(self._given), cache(self._stops)
        first = predictor.pipeline.schema.features[0].name
        if first in predictor.pipeline.encoder.transforms.scalers:
            by_row = self.given("dense", None)
        else:
            by_row = self.given("lengths" if first in self.lists else "ids", first)
        self.rows = op("Shape", by_row, end=1)

    def _given(self, kind: Kind, column: str | None) -> ir.Value:
        stem = name = kind if column is None else f"{kind}_{re.sub('[^A-Za-z0-9]', '_', column)}"
        while name in self.inputs:
            name = f"{stem}_{len(self.inputs)}" if name == stem else f"{name}_"
        self.inputs[name] = GraphInput(name=name, kind=kind, column=column)
        by_token = column in self.lists and kind != "lengths"
        shape: list[int | str] = [f"count_of_{name}" if by_token else "rows"]
        before = np.full(_MADE_UP_IDS if by_token else 1, _MADE_UP_IDS * (kind == "lengths"))
        if kind == "dense":
            shape, before = [*shape, self._dense], np.zeros((1, self._dense))
        dtype = DataType.INT64 if kind in ("ids", "lengths") else DataType.FLOAT
        self._op.graph.inputs.append(value := ir.val(name, dtype, shape))
        return self._op("Concat", before.astype(dtype.numpy()), value, axis=0)

    def _stops(self, column: str) -> ir.Value:
        return self._op("CumSum", self.given("lengths", column), 0)

    def places(self, column: str) -> ir.Value:
        longest = self._op("ReduceMax", self.given("lengths", column), keepdims=0)
        return self._op("Range", 0, longest, 1)

    def zeros(self, *widths: int) -> ir.Value:
        return self._op("ConstantOfShape", self._op("Concat", self.rows, widths, axis=0))


class GraphBank:
    def __init__(self, op: Builder, columns: Columns, banks: Banks, at: int) -> None:
        self._op, self._columns, self._tables, self._at = op, columns, banks[at], at
        self._table, self._rows = cache(self._new_table), cache(self._gathered)
        self._totals, self.answer = cache(self._running_totals), cache(self._answer)

    def _answer(self, lookup: Lookup) -> ir.Value:
        reads = [self._op("Unsqueeze", self._read(lookup, field), [1]) for field in lookup.fields]
        return self._op("Concat", *reads, axis=1)

    def _read(self, lookup: Lookup, field: Field) -> ir.Value:
        op, table = self._op, lookup.table(field)
        if lookup.pooling is None or field.name not in self._columns.lists:
            return self._rows(table, field.name)
        lengths, stops = self._columns.given("lengths", field.name), self._columns.stops(field.name)
        if lookup.newest is not None:
            lengths = op("Min", lengths, lookup.newest)
        totals = self._totals(table, field.name)
        sums = op(
            "Sub", op("Gather", totals, stops), op("Gather", totals, op("Sub", stops, lengths))
        )
        counts = op("Cast", op("Unsqueeze", op("Max", lengths, 1), [1]), to=DataType.FLOAT)
        shares = op("Pow", counts, np.float32(-LENGTH_EXPONENTS[lookup.pooling]))
        return op("Mul", op("Cast", sums, to=DataType.FLOAT), shares)

    def _running_totals(self, table: str, column: str) -> ir.Value:
        """Any slice's sum is the difference of two of these. float64 keeps that exact enough."""
        rows = self._op("Cast", self._rows(table, column), to=DataType.DOUBLE)
        return self._op("CumSum", self._op("Pad", rows, [1, 0, 0, 0]), 0)

    def _gathered(self, table: str, column: str) -> ir.Value:
        op, ids = self._op, self._columns.given("ids", column)
        values, *scales = (op("Gather", each, ids) for each in self._table(table))
        rows = op("Cast", values, to=DataType.FLOAT)
        return op("Mul", rows, *scales) if scales else rows

    def _new_table(self, table: str) -> list[ir.Value]:
        return [
            self._op.weights(f"bank{self._at}/{part}/{table}", array)
            for part, array in self._tables[table]._asdict().items()
            if array is not None
        ]
