"""DIN, the Deep Interest Network: the candidate decides how much each past event counts."""

import torch
from torch import Tensor, nn

from reclick.config import Widths
from reclick.embeddings import Lookup
from reclick.errors import InputError
from reclick.networks.attention import AttentionScorer, owners, segment_softmax, segment_sum
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.features import FlatFeatures, HeadSettings
from reclick.networks.layers import Activation, mlp
from reclick.networks.layout import Layout
from reclick.networks.paper import MEDA_PAPER


class DINSettings(HeadSettings):
    attention_hidden: Widths = (80, 40)
    """The widths of the attention's hidden layers."""
    attention_activation: Activation = "relu"
    """What follows each of them."""
    softmax: bool = True
    """Whether a row's attention weights add up to 1. Without it, their size carries interest."""


class DIN(Network[DINSettings]):
    Settings = DINSettings
    paper = MEDA_PAPER | {
        "network.pooling": "sum",
        "network.activation": "dice",
        "network.attention_activation": "sigmoid",
        "network.softmax": True,
    }

    def __init__(self, layout: Layout, settings: DINSettings) -> None:
        super().__init__(layout, settings)
        if not layout.histories:
            raise InputError(
                f"{settings.name} attends to a history, and this data has none. Add a list column "
                "such as item_history, name --user, --item and --time, or use --model dnn."
            )
        self.features = FlatFeatures(layout, settings)
        self.lookups |= self.features.lookups
        widths = [layout.width(history.fields) for history in layout.histories]
        for at, history in enumerate(layout.histories):
            self.lookups[f"candidate{at}"] = Lookup(history.candidate, layout.dim)
            self.lookups[f"tokens{at}"] = Lookup(history.fields, layout.dim, pooling=None)
        self.scorers = nn.ModuleList(
            AttentionScorer(width, settings.attention_hidden, settings.attention_activation)
            for width in widths
        )
        width = self.features.width + sum(widths)
        self.head = mlp(width, settings.hidden, layout.outputs, settings.activation)

    def interest(self, inputs: Inputs, at: int) -> Tensor:
        """(rows, width): one history's tokens, weighted by their bearing on the candidate."""
        query, tokens = inputs[f"candidate{at}"].flatten(1), inputs[f"tokens{at}"].flatten(1)
        owner = owners(inputs.lengths(self.layout.histories[at].fields[0]), len(tokens))
        weights = self.scorers[at](query, tokens, owner)
        if self.settings.softmax:
            weights = segment_softmax(weights, owner, len(query))
        return segment_sum(weights * tokens, owner, len(query))

    def forward(self, inputs: Inputs) -> Output:
        interests = [self.interest(inputs, at) for at in range(len(self.scorers))]
        return Output(self.head(torch.cat(self.features(inputs) + interests, dim=1)))
