"""DeepFM: first-order weights, a factorisation machine and an MLP, on shared embeddings."""

from torch import Tensor

from reclick.embeddings import Lookup
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.fields import FirstOrder, flat_fields
from reclick.networks.layers import MLPSettings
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
        self.first_order = FirstOrder(layout)
        self.lookups["fields"] = Lookup(layout.all_fields, layout.dim)
        self.lookups["first_order"] = self.first_order.lookup
        self.deep = settings.mlp(layout.flat_width, layout.outputs)

    def forward(self, inputs: Inputs) -> Output:
        deep = self.deep(flat_fields(inputs))
        return Output(self.first_order(inputs) + pair_sum(inputs["fields"]) + deep)
