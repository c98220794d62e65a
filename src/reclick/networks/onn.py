"""ONN, the Operation-aware Neural Network: a field has an embedding for each that it meets."""

import torch
from torch import Tensor, nn

from reclick.embeddings import Lookup
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.fields import Pairs
from reclick.networks.layers import BatchNorm, MLPSettings
from reclick.networks.layout import Layout
from reclick.networks.paper import SMOOTH_AUC_PAPER


class ONNSettings(MLPSettings):
    batch_norm: bool = True
    """Whether batch norm is applied to the MLP's input and in each hidden layer."""


class ONN(Network[ONNSettings]):
    Settings = ONNSettings
    paper = SMOOTH_AUC_PAPER

    def __init__(self, layout: Layout, settings: ONNSettings) -> None:
        super().__init__(layout, settings)
        self.pairs = Pairs(layout, settings.name)
        fields = layout.all_fields
        self.lookups["fields"] = Lookup(fields, len(fields) * layout.dim, space="field_aware")
        width = layout.flat_width + len(self.pairs)
        self.norm = BatchNorm(width) if settings.batch_norm else nn.Identity()
        self.deep = settings.mlp(width, layout.outputs)

    def interact(self, fields: Tensor) -> Tensor:
        """(rows, fields, fields * dim) -> each field's own copy, then each pair's inner product."""
        count, left, right = fields.shape[1], self.pairs.left, self.pairs.right
        meeting = fields.reshape(fields.shape[0], count * count, self.layout.dim)
        products = meeting.index_select(1, left * count + right) * meeting.index_select(
            1, right * count + left
        )
        return torch.cat([meeting[:, :: count + 1].flatten(1), products.sum(dim=2)], dim=1)

    def forward(self, inputs: Inputs) -> Output:
        features = torch.cat([self.interact(inputs["fields"]), inputs.dense], dim=1)
        return Output(self.deep(self.norm(features)))
