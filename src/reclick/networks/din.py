"""DIN, the Deep Interest Network: the candidate decides how much each past event counts."""

from typing import Any

import numpy as np
from torch import Tensor

from reclick.data.ragged import Ids
from reclick.embeddings import Field
from reclick.kernels.stack import can_fuse
from reclick.kernels.weighted_sum import Attention, weighted_sum
from reclick.networks.attention import owners, segment_softmax, segment_sum
from reclick.networks.base import Inputs, Output
from reclick.networks.histories import AttentionSettings, Interest, InterestNetwork
from reclick.networks.layers import plain_layers
from reclick.networks.paper import MEDA_PAPER_WITH_ATTENTION


class DINSettings(AttentionSettings):
    softmax: bool = True
    """Whether a row's attention weights add up to 1. Without it, their size carries interest."""


class WeightedTokens(Interest):
    def __init__(self, width: int, settings: DINSettings) -> None:
        super().__init__()
        self.width = width
        self.softmax = settings.softmax
        self.scorer = settings.scorer(width)

    def forward(self, query: Tensor, tokens: Tensor, lengths: Tensor) -> Output:
        owner = owners(lengths, len(tokens))
        weights = self.scorer(query, tokens, owner)
        if self.softmax:
            weights = segment_softmax(weights, owner, len(query))
        return Output(segment_sum(weights * tokens, owner, len(query)))

    @property
    def plain_layers(self) -> tuple[list[Tensor], bool]:
        """No parameters, unless the CPU's kernel can run them here and now."""
        parameters, sigmoid = plain_layers([self.scorer.first, *self.scorer.rest])
        return parameters if can_fuse(*parameters) else [], sigmoid

    def read(self, query: Tensor, tokens: Tensor, inputs: Inputs, history: Field) -> Output:
        if can_fuse(query, tokens) and self.plain_layers[0]:
            return self.fused(query, tokens, inputs.batch.ids[history.name])
        return super().read(query, tokens, inputs, history)

    def fused(self, query: Tensor, tokens: Tensor, lists: Ids) -> Output:
        """The same as `forward`, by the kernel. Rows may share their lists."""
        assert lists.offsets is not None
        parameters, sigmoid = self.plain_layers
        starts, lengths = lists.offsets[:-1].astype(np.int64), np.diff(lists.offsets)
        if lists.owners is not None:
            starts, lengths = starts[lists.owners], lengths[lists.owners]
        how, layers = Attention(starts, lengths, sigmoid, self.softmax), parameters[2:]
        return Output(weighted_sum(how, query, tokens, *self.scorer.first_terms(query), *layers))


class DIN(InterestNetwork[DINSettings]):
    Settings = DINSettings
    paper = MEDA_PAPER_WITH_ATTENTION | {"network.activation": "dice"}

    def interest(self, width: int) -> Interest:
        return WeightedTokens(width, self.settings)

    @property
    def shares_lists(self) -> bool:
        first: Any = self.interests[0]
        return bool(first.plain_layers[0])
