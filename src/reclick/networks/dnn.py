"""DNN: an MLP on the fields and the pooled histories."""

import torch

from reclick.networks.base import Inputs, Network, Output
from reclick.networks.histories import FlatFeatures, HeadSettings
from reclick.networks.layout import Layout
from reclick.networks.paper import MEDA_PAPER_WITH_HISTORIES


class DNN(Network[HeadSettings]):
    Settings = HeadSettings
    paper = MEDA_PAPER_WITH_HISTORIES | {"network.products": False}

    def __init__(self, layout: Layout, settings: HeadSettings) -> None:
        super().__init__(layout, settings)
        self.features = FlatFeatures(layout, settings)
        self.lookups |= self.features.lookups
        self.head = settings.mlp(self.features.width, layout.outputs)

    def forward(self, inputs: Inputs) -> Output:
        return Output(self.head(torch.cat(self.features(inputs), dim=1)))
