"""DIEN, the Deep Interest Evolution Network: one GRU extracts interests, another evolves them."""

from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from reclick.arrays.ragged import Ids
from reclick.config import Widths
from reclick.embeddings import Field
from reclick.kernels.stack import can_fuse
from reclick.networks.attention import segment_softmax
from reclick.networks.base import Inputs, Output
from reclick.networks.histories import (
    AttentionSettings,
    Interest,
    InterestNetwork,
    RecurrentInterest,
)
from reclick.networks.layers import linear, mlp
from reclick.networks.paper import MEDA_PAPER_WITH_ATTENTION
from reclick.networks.recurrence import GRUGates, State, Steps


class DIENSettings(AttentionSettings):
    augru: Literal["paper", "authors-code"] = "paper"
    """At attention 0, the paper's AUGRU keeps its state, and the authors' code is a plain GRU."""
    auxiliary_weight: NonNegativeFloat = 1.0
    """The weight of the loss that has each interest foretell the next event."""
    auxiliary_hidden: Widths = (100, 50)
    """The widths of that loss's MLP. With none it uses an inner product, as the paper does."""


class EvolvingInterest(RecurrentInterest):
    def __init__(self, width: int, settings: DIENSettings) -> None:
        super().__init__()
        self.width, self.settings = width, settings
        self.extractor, self.evolver = GRUGates(width, width), GRUGates(width, width)
        self.query = nn.Sequential(linear(width, width), nn.PReLU(width, init=0.1))
        self.scorer = settings.scorer(width)
        hidden = settings.auxiliary_hidden
        self.foreteller = mlp(2 * width, hidden, 1, "sigmoid") if hidden else None

    def forward(self, query: Tensor, tokens: Tensor, steps: Steps) -> Output:
        start = (torch.zeros_like(query),)
        interests = self.extract(steps, start, tokens)
        scores = self.scorer(self.query(query), interests, steps.owner)
        attention = segment_softmax(scores, steps.owner, query.shape[0])
        (last,), _ = steps.scan(self.evolve, start, self.evolver.from_input(interests), attention)
        if not self._has_auxiliary_loss:
            return Output(last)
        return self._with_loss(last, interests, tokens, steps.following)

    def read(self, query: Tensor, tokens: Tensor, inputs: Inputs, history: Field) -> Output:
        if can_fuse(query, tokens) and self.scorer.is_fusable and len(tokens):
            return self.fused(query, tokens, inputs.batch.ids[history.name].expanded())
        return super().read(query, tokens, inputs, history)

    def fused(self, query: Tensor, tokens: Tensor, lists: Ids) -> Output:
        """The same as `forward`, by the kernels. It needs at least one token."""
        assert lists.offsets is not None
        offsets = lists.offsets.astype(np.int64)
        lengths, base = np.diff(offsets), float(self.settings.augru != "paper")
        interests = self.extractor.fused(
            tokens, lengths, 1.0, tokens.new_full((len(tokens), 1), -1)
        )
        attention = self.scorer.attend(self.query(query), interests, lists, softmax=True).weights
        evolved = self.evolver.fused(interests, lengths, base, attention - base)
        newest, has_any = torch.from_numpy((offsets[1:] - 1).clip(0)), torch.from_numpy(lengths > 0)
        last = evolved.index_select(0, newest) * has_any[:, None]
        if not self._has_auxiliary_loss:
            return Output(last)
        following = np.delete(np.arange(len(tokens)), offsets[:-1][lengths > 0])
        return self._with_loss(last, interests, tokens, torch.from_numpy(following))

    @property
    def _has_auxiliary_loss(self) -> bool:
        return self.training and self.settings.auxiliary_weight > 0

    def _with_loss(
        self, last: Tensor, interests: Tensor, tokens: Tensor, following: Tensor
    ) -> Output:
        loss = self.auxiliary_loss(interests, tokens, following)
        return Output(last, {"next_event": self.settings.auxiliary_weight * loss})

    def extract(self, steps: Steps, start: State, tokens: Tensor) -> Tensor:
        def step(state: State, projected: Tensor) -> State:
            return (self.extractor.advance(state[0], projected),)

        return steps.scan(step, start, self.extractor.from_input(tokens))[1]

    def evolve(self, state: State, projected: Tensor, attention: Tensor) -> State:
        update, candidate = self.evolver(state[0], projected)
        if self.settings.augru == "paper":
            return (torch.lerp(state[0], candidate, attention * update),)
        return (torch.lerp(candidate, state[0], (1 - attention) * update),)

    def auxiliary_loss(self, interests: Tensor, tokens: Tensor, following: Tensor) -> Tensor:
        """The mean over steps. A random token of the batch is a negative drawn by popularity."""
        drawn = torch.randint_like(following, max(len(tokens), 1))
        before = interests.index_select(0, following - 1)
        real, fake = (
            self._next_event_logits(before, tokens.index_select(0, at)) for at in (following, drawn)
        )
        return (functional.softplus(-real) + functional.softplus(fake)).sum() / max(len(real), 1)

    def _next_event_logits(self, interests: Tensor, tokens: Tensor) -> Tensor:
        if self.foreteller is None:
            return (interests * tokens).sum(dim=1)
        logits: Tensor = self.foreteller(torch.cat([interests, tokens], dim=1))
        return logits.to(tokens.dtype)


class DIEN(InterestNetwork[DIENSettings]):
    Settings = DIENSettings
    paper = MEDA_PAPER_WITH_ATTENTION | {"network.activation": "dice"}

    def interest(self, width: int) -> Interest:
        return EvolvingInterest(width, self.settings)
