"""FiBiNET: bilinear products of all pairs of fields, before and after a gate reweights them."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from reclick.embeddings import Lookup
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.fields import FirstOrder, Pairs
from reclick.networks.layers import MLPSettings
from reclick.networks.layout import Layout
from reclick.networks.paper import SMOOTH_AUC_PAPER


class FiBiNETSettings(MLPSettings):
    bilinear: Literal["shared", "field", "pair"] = "pair"
    """Whether there is one bilinear matrix, one for each field, or one for each pair."""
    reduction: PositiveInt = 3
    """How many times fewer hidden units the gate has than there are fields."""


class Bilinear(nn.Module):
    def __init__(self, layout: Layout, settings: FiBiNETSettings) -> None:
        super().__init__()
        self.pairs, self.by_pair = Pairs(layout, settings.name), settings.bilinear == "pair"
        counts = {"shared": 1, "field": len(layout.all_fields), "pair": len(self.pairs)}
        # From the identity, so that training starts at plain products.
        self.matrices = nn.Parameter(torch.eye(layout.dim).repeat(counts[settings.bilinear], 1, 1))

    def forward(self, fields: Tensor) -> Tensor:
        """(rows, fields, dim) -> (rows, pairs * dim)"""
        fields = fields.transpose(0, 1)
        if self.by_pair:
            left = fields.index_select(0, self.pairs.left) @ self.matrices
        else:
            left = (fields @ self.matrices).index_select(0, self.pairs.left)
        return (left * fields.index_select(0, self.pairs.right)).transpose(0, 1).flatten(1)


class FiBiNET(Network[FiBiNETSettings]):
    Settings = FiBiNETSettings
    paper = SMOOTH_AUC_PAPER

    def __init__(self, layout: Layout, settings: FiBiNETSettings) -> None:
        super().__init__(layout, settings)
        self.plain, self.gated = Bilinear(layout, settings), Bilinear(layout, settings)
        self.first_order = FirstOrder(layout)
        self.lookups["fields"] = Lookup(layout.all_fields, layout.dim)
        self.lookups["first_order"] = self.first_order.lookup
        count = len(layout.all_fields)
        hidden = max(1, count // settings.reduction)
        squeeze, excite = nn.Linear(count, hidden, bias=False), nn.Linear(hidden, count, bias=False)
        # With one hidden unit, a negative weight here would shut a field's gate for good.
        nn.init.uniform_(excite.weight, 0, 2 / hidden)
        self.gate = nn.Sequential(squeeze, nn.ReLU(), excite, nn.ReLU())
        width = 2 * len(self.plain.pairs) * layout.dim + layout.dense
        self.deep = settings.mlp(width, layout.outputs)

    def forward(self, inputs: Inputs) -> Output:
        fields = inputs["fields"]
        reweighted = fields * self.gate(fields.mean(dim=2))[:, :, None]
        blocks = [self.plain(fields), self.gated(reweighted), inputs.dense]
        return Output(self.first_order(inputs) + self.deep(torch.cat(blocks, dim=1)))
