"""Attention over the members of a padded set."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from reclick.networks.layers import linear

_FOR_ANY_SHAPE = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which plans anew for each shape. Nearly every step has a new one."""


class SetAttention(nn.Module):
    """Multi-head attention, which gives zeros for an empty set."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, inner = heads, heads * -(-width // heads)
        self.query, self.key_and_value = linear(width, inner), linear(width, 2 * inner)
        self.output = linear(inner, width)

    def forward(self, queries: Tensor, members: Tensor, present: Tensor) -> Tensor:
        """(rows, n, width), (rows, places, width), (rows, places) -> (rows, n, width)"""
        parts = (self.query(queries), *self.key_and_value(members).chunk(2, dim=2))
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        has_any = present.any(dim=1, keepdim=True)
        mask = (present | ~has_any)[:, None, None]
        with sdpa_kernel(_FOR_ANY_SHAPE):
            mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        result: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return result * has_any[:, :, None]

    def of_one(self, query: Tensor, members: Tensor, present: Tensor) -> Tensor:
        """As `forward` for one query a row, without projecting any member.

        The keys' weights move to the query, and the values' apply once, to the mixture.
        """
        weights = self.key_and_value.weight.unflatten(0, (2, self.heads, -1))
        asked = self.query(query).unflatten(1, (self.heads, -1)) * weights.shape[2] ** -0.5
        scores = torch.einsum("rhk,hkw->rhw", asked, weights[0]) @ members.transpose(1, 2)
        has_any = present.any(dim=1, keepdim=True)
        shares = scores.masked_fill(~(present | ~has_any)[:, None], -torch.inf).softmax(dim=2)
        mixed = torch.einsum("rhw,hkw->rhk", shares.to(members.dtype) @ members, weights[1])
        result: Tensor = self.output(mixed.flatten(1) + self.key_and_value.bias.chunk(2)[1])
        return result * has_any
