"""DIN, the Deep Interest Network: the candidate decides how much each past event counts."""

from typing import Any

import torch
from torch import Tensor

from reclick.arrays.ragged import Ids
from reclick.embeddings import Field
from reclick.kernels import gpu
from reclick.kernels.stack import can_fuse
from reclick.networks.attention import owners, segment_softmax, segment_sum
from reclick.networks.base import Inputs, Output
from reclick.networks.histories import AttentionSettings, Interest, InterestNetwork
from reclick.networks.paper import MEDA_PAPER_WITH_ATTENTION
from reclick.networks.precision import is_mixed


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
        owner = owners(lengths, tokens.shape[0])
        weights = self.scorer(query, tokens, owner)
        if self.softmax:
            weights = segment_softmax(weights, owner, query.shape[0])
        return Output(segment_sum(weights * tokens, owner, query.shape[0]))

    def read(self, query: Tensor, tokens: Tensor, inputs: Inputs, history: Field) -> Output:
        if gpu.runs_on(tokens.device):
            return self.on_gpu(query, tokens, inputs.offsets(history))
        if can_fuse(query, tokens) and self.scorer.is_fusable:
            return self.fused(query, tokens, inputs.batch.ids[history.name])
        return super().read(query, tokens, inputs, history)

    def fused(self, query: Tensor, tokens: Tensor, lists: Ids) -> Output:
        """The same as `forward`, by the kernel."""
        return Output(self.scorer.attend(query, tokens, lists, self.softmax).sums)

    def on_gpu(self, query: Tensor, tokens: Tensor, offsets: Tensor) -> Output:
        """The same as `forward`, by a GPU's kernels. The tokens may end in padding."""
        from reclick.kernels.gpu.attention import compared, weighted_sum

        kind = torch.bfloat16 if is_mixed(tokens.device) else tokens.dtype
        scores = self.scorer.rest(self.scorer.first(compared(query, tokens, offsets, kind)))
        return Output(weighted_sum(scores, tokens, offsets, self.softmax))


class DIN(InterestNetwork[DINSettings]):
    Settings = DINSettings
    paper = MEDA_PAPER_WITH_ATTENTION | {"network.activation": "dice"}

    def interest(self, width: int) -> Interest:
        return WeightedTokens(width, self.settings)

    @property
    def shares_lists(self) -> bool:
        first: Any = self.interests[0]
        return bool(first.scorer.is_fusable)
