"""DIN, the Deep Interest Network: the candidate decides how much each past event counts."""

from torch import Tensor

from reclick.networks.attention import owners, segment_softmax, segment_sum
from reclick.networks.base import Output
from reclick.networks.histories import AttentionSettings, Interest, InterestNetwork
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


class DIN(InterestNetwork[DINSettings]):
    Settings = DINSettings
    paper = MEDA_PAPER_WITH_ATTENTION | {"network.activation": "dice"}

    def interest(self, width: int) -> Interest:
        return WeightedTokens(width, self.settings)
