"""ADFM, Adversarial Filtering Modeling. A reconstruction: neither code nor full text was at hand.

Each level of a history (its items, its categories) is grouped by ID. A selector keeps the best
groups, and is trained so that an adversary cannot tell the label from those that it discards.
"""

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from reclick.embeddings.transfer import to_device
from reclick.kernels.stack import can_fuse
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.groups import Groups
from reclick.networks.histories import FlatFeatures, HeadSettings, token_lookups
from reclick.networks.layers import mlp
from reclick.networks.layout import Layout
from reclick.networks.paper import MEDA_PAPER_WITH_HISTORIES
from reclick.networks.set_attention import SetAttention

_BUCKETS = 32
_ROWS_A_SIZE, _MOST_SIZES = 128, 8


class ADFMSettings(HeadSettings):
    top_k: PositiveInt = 20
    """How many groups of each level the selector keeps."""
    recent: PositiveInt = 10
    """How many of the newest events make the short-term interest."""
    heads: PositiveInt = 2
    """The heads of each attention."""
    adversary_weight: NonNegativeFloat = 1.0
    """How hard the selector works against the adversary."""


def newest_events(tokens: Tensor, lengths: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(rows, count, dim): each row's last tokens; and (rows, count): which of them it has."""
    back = torch.arange(count, 0, -1, device=tokens.device)
    present = back <= lengths[:, None]
    places = (lengths.cumsum(0)[:, None] + 1 - back) * present
    padded = functional.pad(tokens, (0, 0, 1, 0))
    return padded.index_select(0, places.flatten()).unflatten(0, (-1, count)), present


def octaves(values: Tensor) -> Tensor:
    """The whole part of log2(1 + value). Runtimes round a logarithm differently, so it compares."""
    edges = 2.0 ** torch.arange(1, _BUCKETS, device=values.device)
    return (values[:, None] + 1 >= edges).sum(dim=1)


class Level(nn.Module):
    def __init__(self, dim: int, settings: ADFMSettings) -> None:
        super().__init__()
        self.settings = settings
        self.by_count, self.by_age = (nn.Parameter(torch.zeros(_BUCKETS, dim)) for _ in range(2))
        self.context, self.gate = SetAttention(dim, settings.heads), mlp(dim, (dim,), 1, "relu")
        self.long_term, self.short_term, self.adversary = (
            SetAttention(dim, settings.heads) for _ in range(3)
        )

    def aggregate(self, tokens: Tensor, groups: Groups, ages: Tensor) -> Tensor:
        """(rows, most groups, dim): each group's ID, with its count and its latest age."""
        count, age = map(octaves, (groups.counts, ages.index_select(0, groups.newest)))
        described = self.by_count.index_select(0, count) + self.by_age.index_select(0, age)
        return groups.spread(tokens.index_select(0, groups.newest) + described)

    def select(self, members: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Each group's gate, and whether it is kept. Neither depends on the candidate."""
        members = members.detach()
        logits = (self._by_size if can_fuse(members) else self._logits)(members, present)
        order = (
            logits[:, :, 0].masked_fill(~present, -torch.inf).argsort(descending=True, stable=True)
        )
        kept = torch.zeros_like(present).scatter_(1, order[:, : self.settings.top_k], True)
        return logits.sigmoid(), kept & present

    def _logits(self, members: Tensor, present: Tensor) -> Tensor:
        logits: Tensor = self.gate(members + self.context(members, members, present))
        return logits.to(members.dtype)

    def _by_size(self, members: Tensor, present: Tensor) -> Tensor:
        """Self-attention pays for the square of the padding, so rows of a size go together."""
        sizes = (present * torch.arange(1, present.shape[1] + 1)).amax(dim=1).clamp(min=1)
        order, parts = sizes.argsort(stable=True), []
        for rows in order.chunk(min(len(order) // _ROWS_A_SIZE + 1, _MOST_SIZES)):
            size = int(sizes[rows[-1]])
            logits = self._logits(members[rows, :size], present[rows, :size])
            parts.append(functional.pad(logits, (0, 0, 0, present.shape[1] - size)))
        return torch.cat(parts).index_select(0, order.argsort())

    def forward(
        self, query: Tensor, tokens: Tensor, groups: Groups, lengths: Tensor, ages: Tensor,
        owners: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        """The interests, and what the adversary reads. A history's `owners` share its gates."""

        def read(attention: SetAttention, values: Tensor, present: Tensor) -> Tensor:
            if owners is not None:
                values, present = values.index_select(0, owners), present.index_select(0, owners)
            return attention.of_one(query, values, present)

        members = self.aggregate(tokens, groups, ages)
        gate, kept = self.select(members, groups.present)
        interests = [
            read(self.long_term, gate * members, kept),
            read(self.short_term, *newest_events(tokens, lengths, self.settings.recent)),
        ]
        leftover = query
        if self.training:
            # The same values with the gradient reversed: the selector gains what it loses.
            opposed = gate.detach() - self.settings.adversary_weight * (gate - gate.detach())
            leftover = read(self.adversary, opposed * members, groups.present & ~kept)
        return torch.cat(interests, dim=1), leftover


class ADFM(Network[ADFMSettings]):
    Settings = ADFMSettings
    paper = MEDA_PAPER_WITH_HISTORIES

    def __init__(self, layout: Layout, settings: ADFMSettings) -> None:
        super().__init__(layout, settings)
        self.features = FlatFeatures(layout, settings)
        self.lookups |= self.features.lookups | token_lookups(layout, settings.name)
        self.sources = [
            (at, *level) for at, h in enumerate(layout.histories) for level in enumerate(h.fields)
        ]
        self.levels = nn.ModuleList(Level(layout.dim, settings) for _ in self.sources)
        width = layout.dim * len(self.sources)
        self.head = settings.mlp(self.features.width + 2 * width, layout.outputs)
        self.adversary_head = settings.mlp(2 * width, 1)

    @property
    def trains_on_shared_lists(self) -> bool:
        return True

    def forward(self, inputs: Inputs) -> Output:
        queries, results, groups = [], [], []
        for level, (at, place, field) in zip(self.levels, self.sources, strict=True):
            lists, owners = inputs.distinct(field)
            groups.append(lists.groups(field))
            queries.append(inputs[f"candidate{at}"][:, place])
            events = groups[-1], lists.lengths(field), lists.ages(field), owners
            results.append(level(queries[-1], inputs[f"tokens{at}"][:, place], *events))
        interests, leftovers = zip(*results, strict=True)
        values = self.head(torch.cat([*self.features(inputs), *interests], dim=1))
        if not self.training:
            return Output(values)
        sharing = (inputs.batch.ids[field.name].owners for *_, field in self.sources)
        sizes = [g.sizes if o is None else g.sizes[o] for g, o in zip(groups, sharing, strict=True)]
        most_groups = np.max(sizes, axis=0)
        if not len(discarding := np.flatnonzero(most_groups > self.settings.top_k)):
            return Output(values)
        rows = to_device(discarding, inputs.device)
        seen = torch.cat([*queries, *leftovers], dim=1).index_select(0, rows)
        truth = (inputs.labels.index_select(0, rows) > 0).float()
        loss = functional.binary_cross_entropy_with_logits(
            self.adversary_head(seen), truth, reduction="sum"
        )
        return Output(values, {"adversary": loss / len(values)})
