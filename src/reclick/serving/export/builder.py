"""Writing ONNX nodes by hand."""

from typing import Any

import numpy as np
import onnx_ir as ir

from reclick.serving.export.operators import OPSET


class Builder:
    def __init__(self) -> None:
        self.graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="reclick")
        self._tape = ir.tape.Tape(self.graph)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """Add a node. An input that is no value of the graph becomes a constant."""
        values = [each if isinstance(each, ir.Value) else self._constant(each) for each in inputs]
        return self._tape.op(operator, values, attributes)

    def weights(self, name: str, array: Any) -> ir.Value:
        return self._tape.initializer(ir.tensor(array, name=name))

    def _constant(self, content: Any) -> ir.Value:
        return self("Constant", value=ir.tensor(np.asarray(content)))
