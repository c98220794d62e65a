"""DeepFM: first-order weights, a factorisation machine and an MLP, on shared embeddings."""

import torch
from torch import Tensor, nn

from reclick.embeddings import Lookup
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.layers import MLPSettings, mlp
from reclick.networks.layout import Layout
from reclick.networks.paper import SMOOTH_AUC_PAPER


def pair_sum(fields: Tensor) -> Tensor:
    """(rows, fields, dim) -> (rows, 1): the inner products of all pairs of fields, added up."""
    return 0.5 * (fields.sum(dim=1).square() - fields.square().sum(dim=1)).sum(dim=1, keepdim=True)


class DeepFM(Network[MLPSettings]):
    Settings = MLPSettings
    paper = SMOOTH_AUC_PAPER

    def __init__(self, layout: Layout, settings: MLPSettings) -> None:
        super().__init__(layout, settings)
        self.lookups["fields"] = Lookup(layout.all_fields, layout.dim)
        self.lookups["first_order"] = Lookup(layout.all_fields, layout.outputs, space="first_order")
        self.dense_weights = nn.Parameter(torch.zeros(layout.dense, layout.outputs))
        width = layout.width(layout.all_fields) + layout.dense
        self.deep = mlp(width, settings.hidden, layout.outputs, settings.activation)

    def forward(self, inputs: Inputs) -> Output:
        fields, dense = inputs["fields"], inputs.dense
        first_order = inputs["first_order"].sum(dim=1) + dense @ self.dense_weights
        deep = self.deep(torch.cat([fields.flatten(1), dense], dim=1))
        return Output(first_order + pair_sum(fields) + deep)
