"""DCNv2, the Deep and Cross Network: each cross layer raises the degree of the interactions."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from reclick.embeddings import Lookup
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.fields import flat_fields
from reclick.networks.layers import MLPSettings, linear
from reclick.networks.layout import Layout
from reclick.networks.paper import MEDA_PAPER
from reclick.networks.precision import full_precision


class DCNv2Settings(MLPSettings):
    cross_layers: PositiveInt = 3
    """The number of cross layers."""
    rank: PositiveInt | None = None
    """The rank of their matrices. Unset: full."""
    structure: Literal["parallel", "stacked"] = "parallel"
    """Whether the MLP runs beside the cross layers, or on their result."""


class Cross(nn.Module):
    def __init__(self, width: int, layers: int, rank: int | None) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(width, rank, bias=False), linear(rank, width))
            if rank
            else linear(width, width)
            for _ in range(layers)
        )

    def forward(self, first: Tensor) -> Tensor:
        crossed = first
        for layer in self.layers:
            crossed = torch.addcmul(crossed, first, layer(crossed))
        return crossed


class DCNv2(Network[DCNv2Settings]):
    Settings = DCNv2Settings
    paper = MEDA_PAPER

    def __init__(self, layout: Layout, settings: DCNv2Settings) -> None:
        super().__init__(layout, settings)
        self.lookups["fields"] = Lookup(layout.all_fields, layout.dim)
        self.cross = Cross(layout.flat_width, settings.cross_layers, settings.rank)
        self.deep = settings.mlp(layout.flat_width, layout.outputs)
        parallel = settings.structure == "parallel"
        self.beside = linear(layout.flat_width, layout.outputs) if parallel else None

    def forward(self, inputs: Inputs) -> Output:
        flat = flat_fields(inputs)
        if self.beside is None:
            return Output(self.deep(self.cross(flat)))
        crossed = self.cross(flat)
        with full_precision(inputs.device):
            beside = self.beside(crossed.float())
        return Output(beside + self.deep(flat))
