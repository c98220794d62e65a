"""A network as an ONNX graph, by running its own `forward` on tensors of unknown size."""

import contextlib
import copy
import io
import logging
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from reclick.errors import ExportError, first_line
from reclick.losses import Heads
from reclick.model.predictor import Predictor
from reclick.networks import Inputs, Network
from reclick.serving.export import loops
from reclick.serving.export.dummies import Dummies
from reclick.serving.export.operators import OPSET, TRANSLATIONS
from reclick.serving.export.symbolic_len import symbolic_len
from reclick.serving.export.traced_inputs import Slot, TracedInputs

WEIGHT_PREFIX = "network."
_TORCH_FOR_EVERY_NETWORK = "2.13"
# Sizes that no layer is likely to have, so that none is mistaken for a constant.
_EXAMPLE_ROWS, _EXAMPLE_LONGEST = 37, 11


class Traced(NamedTuple):
    graph: ir.Graph
    """From the slots to each row's raw scores. Its initializers are named after the weights."""
    slots: dict[Slot, Tensor]
    """In the order of the graph's inputs, each with an example."""


class _Scorer(nn.Module):
    def __init__(self, network: Network[Any], heads: Heads, slots: list[Slot]) -> None:
        super().__init__()
        self.network, self._heads, self._slots = network, heads, slots

    def forward(self, tensors: list[Tensor]) -> Tensor:
        return self.scores(TracedInputs(dict(zip(self._slots, tensors, strict=True))))

    def scores(self, inputs: Inputs) -> Tensor:
        return self._heads.scores(self.network(inputs).values)


def trace(predictor: Predictor) -> Traced:
    """The members of an ensemble differ in their weights alone, so one trace serves them all."""
    (inputs, slots), network = _examples(predictor), copy.deepcopy(predictor.networks[0]).cpu()
    scorer, tensors = _Scorer(network, predictor.heads, list(slots)).eval(), list(slots.values())
    sizes = [{0: torch.export.Dim.DYNAMIC}] * len(tensors)
    try:
        with _quiet(), torch.no_grad(), symbolic_len(lambda: scorer.scores(inputs)):
            program = torch.export.export(scorer, (tensors,), dynamic_shapes=(sizes,), strict=False)
            # Not optimised, which would fold the weights into new ones. The runtime does that.
            written = torch.onnx.export(
                program, dynamo=True, opset_version=OPSET, optimize=False, verbose=False,
                custom_translation_table=TRANSLATIONS,
            )  # fmt: skip
    except Exception as error:  # A plug-in's code and the tracer can raise anything.
        is_old = torch.__version__ < _TORCH_FOR_EVERY_NETWORK
        upgrade = f"Some networks need a newer PyTorch: {_TORCH_FOR_EVERY_NETWORK} takes them all. "
        raise ExportError(
            f"{predictor.settings.network.name} cannot be written as ONNX: {_reason(error)}. "
            f"Nothing was written. {upgrade * is_old}docs/export.md says what a network of your "
            "own may do. `reclick serve` needs no export."
        ) from error
    assert written is not None
    ir.passes.common.InlinePass()(written.model)
    loops.close_loops(written.model.graph)
    return Traced(written.model.graph, slots)


def _examples(predictor: Predictor) -> tuple[Inputs, dict[Slot, Tensor]]:
    """One dummy batch, as a network takes it and as the inputs of its graph."""
    dummies, network = Dummies(predictor), predictor.networks[0]
    batch = dummies.samples(_EXAMPLE_ROWS, _EXAMPLE_LONGEST).batch(np.arange(_EXAMPLE_ROWS))
    answers = predictor.banks[predictor.pairs[0][1]].lookup(network.lookups, batch)
    answers = {name: answer.cpu() for name, answer in answers.items()}
    inputs = Inputs(answers, batch, torch.device("cpu"))
    slots = {Slot("dense"): inputs.dense, Slot("labels"): inputs.labels}
    slots |= {Slot("lookup", name): answer for name, answer in answers.items()}
    for field in network.layout.all_fields:
        slots[Slot("ids", field.name)] = inputs.ids(field)
        if field.name in dummies.lists:
            slots[Slot("lengths", field.name)] = inputs.lengths(field)
            slots[Slot("ages", field.name)] = inputs.ages(field)
            slots[Slot("places", field.name)] = torch.arange(_EXAMPLE_LONGEST)
    return inputs, {slot: example.clone() for slot, example in slots.items()}


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs, warns and prints whole graphs, none of which a user can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _reason(error: BaseException) -> str:
    """The first cause, and the line of the network that met it."""
    while error.__cause__ is not None:
        error = error.__cause__
    libraries = Path(torch.__file__).parent, Path(__file__).parent
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.name == "forward" and not any(map(Path(frame.filename).is_relative_to, libraries))
    ]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    if isinstance(error, GuardOnDataDependentSymNode):
        return f"a branch or a shape depends on the values in a batch{where}"
    return first_line(error) + where
