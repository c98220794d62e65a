"""MMoE: experts that all outcomes share, mixed for each by a gate of its own."""

import torch
from pydantic import Field, PositiveInt
from torch import nn

from reclick.config import Widths
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.histories import FlatFeatures, HeadSettings
from reclick.networks.layers import linear, mlp
from reclick.networks.layout import Layout
from reclick.networks.paper import MEDA_PAPER_WITH_HISTORIES

_TOWER = (48,)


class MMoESettings(HeadSettings):
    hidden: Widths = Field((96,), min_length=1)
    """The widths of each expert's layers."""
    experts: PositiveInt = 4
    """How many experts there are."""


class MMoE(Network[MMoESettings]):
    Settings = MMoESettings
    paper = MEDA_PAPER_WITH_HISTORIES

    def __init__(self, layout: Layout, settings: MMoESettings) -> None:
        super().__init__(layout, settings)
        self.features = FlatFeatures(layout, settings)
        self.lookups |= self.features.lookups
        width, heads = self.features.width, layout.heads or (layout.outputs,)
        self.experts = nn.ModuleList(
            settings.layers(width, settings.hidden) for _ in range(settings.experts)
        )
        self.gates = nn.ModuleList(linear(width, settings.experts) for _ in heads)
        self.towers = nn.ModuleList(
            mlp(settings.hidden[-1], _TOWER, outputs, settings.activation) for outputs in heads
        )

    def forward(self, inputs: Inputs) -> Output:
        flat = torch.cat(self.features(inputs), dim=1)
        opinions = torch.stack([expert(flat) for expert in self.experts], dim=1)
        values = [
            tower((gate(flat).softmax(dim=1).unsqueeze(2) * opinions).sum(dim=1))
            for gate, tower in zip(self.gates, self.towers, strict=True)
        ]
        return Output(torch.cat(values, dim=1))
