"""Attention over ragged histories. Nothing is padded, so no work is spent on padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from reclick.arrays.ragged import Ids
from reclick.kernels.stack import can_fuse
from reclick.kernels.weighted_sum import Attended, Attention, weighted_sum
from reclick.networks.layers import Activation, mlp, plain_layers


def owners(lengths: Tensor, tokens: int) -> Tensor:
    """(tokens,): the row that each token belongs to."""
    return torch.repeat_interleave(lengths, output_size=tokens)


def segment_sum(values: Tensor, owner: Tensor, rows: int) -> Tensor:
    """(tokens, width) -> (rows, width). A row with no tokens gets zeros."""
    return values.new_zeros(rows, values.shape[1]).index_add_(0, owner, values)


def segment_softmax(scores: Tensor, owner: Tensor, rows: int) -> Tensor:
    """(tokens, width): a softmax over the tokens of each row."""
    index = owner[:, None].expand_as(scores)
    top = scores.new_zeros(rows, scores.shape[1])
    top.scatter_reduce_(0, index, scores.detach(), "amax", include_self=False)
    powers = (scores - top.index_select(0, owner)).exp()
    return powers / segment_sum(powers, owner, rows).index_select(0, owner)


class AttentionScorer(nn.Module):
    """DIN's scorer: an MLP on [q; e; q - e; q·e], for a row's query q and each of its tokens e."""

    def __init__(self, width: int, hidden: Sequence[int], activation: Activation) -> None:
        super().__init__()
        layers = mlp(4 * width, hidden, 1, activation)
        self.first: nn.Linear = layers.pop(0)  # type: ignore[assignment]
        self.rest = nn.Sequential(*layers)

    def forward(self, query: Tensor, tokens: Tensor, owner: Tensor) -> Tensor:
        """(rows, width), (tokens, width), (tokens,) -> (tokens, 1)"""
        by_row, on_token, on_product = self.first_terms(query)
        hidden = by_row.index_select(0, owner)
        # Mixed precision does not cast for operations in place.
        low = hidden.dtype
        hidden.addmm_(tokens.to(low), on_token.T.to(low))
        hidden.addmm_((tokens * query.index_select(0, owner)).to(low), on_product.T.to(low))
        scores: Tensor = self.rest(hidden)
        return scores.to(tokens.dtype)

    @property
    def is_fusable(self) -> bool:
        """Whether the CPU's kernel can run its layers, here and now."""
        parameters, _ = plain_layers([self.first, *self.rest])
        return bool(parameters) and can_fuse(*parameters)

    def attend(self, query: Tensor, tokens: Tensor, lists: Ids, softmax: bool) -> Attended:
        """Score, weigh and add up each row's tokens by the kernel. Rows may share their lists."""
        assert lists.offsets is not None
        parameters, sigmoid = plain_layers([self.first, *self.rest])
        starts, lengths = lists.offsets[:-1].astype(np.int64), np.diff(lists.offsets)
        if lists.owners is not None:
            starts, lengths = starts[lists.owners], lengths[lists.owners]
        how = Attention(starts, lengths, sigmoid, softmax)
        return weighted_sum(how, query, tokens, *self.first_terms(query), *parameters[2:])

    def first_terms(self, query: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first layer is linear: its terms in q alone, and its weights on e and on q·e."""
        on_query, on_token, on_difference, on_product = self.first.weight.chunk(4, dim=1)
        by_row = torch.addmm(self.first.bias, query, (on_query + on_difference).T)
        return by_row, on_token - on_difference, on_product
