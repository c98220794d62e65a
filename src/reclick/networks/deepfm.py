"""DeepFM: first-order weights, a factorisation machine and an MLP, on shared embeddings."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from reclick.embeddings import Lookup
from reclick.kernels.stack import can_fuse
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.fields import FirstOrder, flat_fields
from reclick.networks.layers import MLPSettings
from reclick.networks.layout import Layout
from reclick.networks.paper import SMOOTH_AUC_PAPER


def pair_sum(fields: Tensor) -> Tensor:
    """(rows, fields, dim) -> (rows, 1): the inner products of all pairs of fields, added up."""
    if can_fuse(fields):
        fused: Tensor = _PairSum.apply(fields)  # type: ignore[no-untyped-call]
        return fused
    return 0.5 * (fields.sum(dim=1).square() - fields.square().sum(dim=1)).sum(dim=1, keepdim=True)


class _PairSum(torch.autograd.Function):
    """It makes one tensor as large as the fields, where autograd would make five."""

    @staticmethod
    def forward(ctx: Any, fields: Tensor) -> Tensor:
        total = fields.sum(dim=1)
        ctx.save_for_backward(fields, total)
        lengths: Tensor = torch.linalg.vector_norm(fields.flatten(1), dim=1, keepdim=True)
        return 0.5 * (total.square().sum(dim=1, keepdim=True) - lengths.square())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        fields, total = ctx.saved_tensors
        return torch.addcmul((slope * total)[:, None], fields, -slope[:, None])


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
