"""What the history networks share: a flat input, and an MLP on it and on their interests."""

from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from reclick.config import Widths
from reclick.embeddings import Field, Lookup
from reclick.embeddings.lookup import Pooling
from reclick.errors import InputError
from reclick.networks.attention import AttentionScorer
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.layers import Activation, MLPSettings
from reclick.networks.layout import Layout


class HeadSettings(MLPSettings):
    pooling: Pooling = "sqrt"
    """How a history becomes one vector. `sqrt` divides its sum by the root of its length."""
    products: bool = True
    """Whether the MLP also gets candidate times history, element by element."""
    newest: Widths = (1, 4)
    """For each of these, the MLP also gets a history's so many newest events, pooled alike."""


class AttentionSettings(HeadSettings):
    attention_hidden: Widths = (80, 40)
    """The widths of the attention's hidden layers."""
    attention_activation: Activation = "relu"
    """What follows each of them."""

    def scorer(self, width: int) -> AttentionScorer:
        return AttentionScorer(width, self.attention_hidden, self.attention_activation)


class FlatFeatures:
    """[fields; dense inputs; each pooled view of a history, and its product with the candidate]"""

    def __init__(self, layout: Layout, settings: HeadSettings) -> None:
        self._products = settings.products
        self.views: list[tuple[str, str]] = []
        """The lookup of each pooled view, and that of its candidate."""
        self.lookups = {"fields": Lookup(layout.fields, layout.dim)}
        self.width = layout.width(layout.fields) + layout.dense
        for at, history in enumerate(layout.histories):
            whole = Lookup(history.fields, layout.dim, settings.pooling)
            for newest in (None, *settings.newest):
                name = f"pooled{at}" if newest is None else f"newest{newest}of{at}"
                self.views.append((name, f"candidate{at}"))
                self.lookups[name] = replace(whole, newest=newest)
                self.width += layout.width(history.fields) * (1 + settings.products)
            if settings.products:
                self.lookups[f"candidate{at}"] = Lookup(history.candidate, layout.dim)

    def __call__(self, inputs: Inputs) -> list[Tensor]:
        """Blocks of shape (rows, some width), which add up to `width`."""
        blocks = [inputs["fields"].flatten(1), inputs.dense]
        for view, candidate in self.views:
            blocks.append(inputs[view].flatten(1))
            if self._products:
                blocks.append(blocks[-1] * inputs[candidate].flatten(1))
        return blocks


class Interest(torch.nn.Module):
    """Reads one history, in the light of the candidate."""

    width: int
    """That of its result."""

    def read(self, query: Tensor, tokens: Tensor, inputs: Inputs, history: Field) -> Output:
        """(rows, width), (tokens, width) -> (rows, self.width), and any losses.

        It calls the module with what that needs to know of the history: by default, the lengths.
        """
        output: Output = self(query, tokens, inputs.lengths(history))
        return output


class RecurrentInterest(Interest):
    """Goes through a history in order. It is called with the query, the tokens and their steps."""

    def read(self, query: Tensor, tokens: Tensor, inputs: Inputs, history: Field) -> Output:
        output: Output = self(query, tokens, inputs.steps(history))
        return output


HeadSettingsT = TypeVar("HeadSettingsT", bound=HeadSettings)


class InterestNetwork(Network[HeadSettingsT]):
    """An MLP on the flat features, and on one `Interest` for each history."""

    def __init__(self, layout: Layout, settings: HeadSettingsT) -> None:
        super().__init__(layout, settings)
        self.features = FlatFeatures(layout, settings)
        self.lookups |= self.features.lookups | token_lookups(layout, settings.name)
        interests = [self.interest(layout.width(history.fields)) for history in layout.histories]
        self.interests = torch.nn.ModuleList(interests)
        width = self.features.width + sum(interest.width for interest in interests)
        self.head = settings.mlp(width, layout.outputs)

    def interest(self, width: int) -> Interest:
        raise NotImplementedError

    def forward(self, inputs: Inputs) -> Output:
        blocks = self.features(inputs)
        losses: dict[str, Tensor] = {}
        for at, history in enumerate(self.layout.histories):
            interest: Any = self.interests[at]
            query, tokens = (inputs[f"{name}{at}"].flatten(1) for name in ("candidate", "tokens"))
            read = interest.read(query, tokens, inputs, history.fields[0])
            blocks.append(read.values)
            losses |= {f"{name}{at}": loss for name, loss in read.auxiliary_losses.items()}
        return Output(self.head(torch.cat(blocks, dim=1)), losses)


def token_lookups(layout: Layout, network: str) -> dict[str, Lookup]:
    """`candidateN` and `tokensN` for each history."""
    if not layout.histories:
        raise InputError(
            f"{network} attends to a history, and this data has none. Add a list column such as "
            "item_history, name --user, --item and --time, or use --model dnn."
        )
    lookups = {}
    for at, history in enumerate(layout.histories):
        lookups[f"candidate{at}"] = Lookup(history.candidate, layout.dim)
        lookups[f"tokens{at}"] = Lookup(history.fields, layout.dim, pooling=None)
    return lookups
