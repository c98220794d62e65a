"""A history as groups of equal IDs, and multi-head attention over such sets."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from reclick.networks.attention import owners
from reclick.networks.layers import linear


@dataclass(frozen=True)
class Groups:
    """The distinct IDs of each row's history."""

    newest: Tensor
    """The place among the tokens of each group's latest event."""
    counts: Tensor
    present: Tensor
    """(rows, most groups): where `spread` puts a group."""

    @classmethod
    def of(cls, ids: Tensor, lengths: Tensor) -> "Groups":
        owner = owners(lengths, len(ids))
        _, group, counts = torch.unique(owner << 32 | ids, return_inverse=True, return_counts=True)
        places = torch.arange(len(ids), device=ids.device)
        newest = torch.zeros_like(counts).scatter_reduce_(0, group, places, "amax")
        return cls(newest, counts, first_places(owner[newest].bincount(minlength=len(lengths))))

    def spread(self, values: Tensor) -> Tensor:
        return spread(values, self.present)


def first_places(lengths: Tensor) -> Tensor:
    """(rows, longest): true in each row's first `lengths` places. At least one place wide."""
    return torch.arange(max(int(lengths.max()), 1), device=lengths.device) < lengths[:, None]


def spread(values: Tensor, present: Tensor) -> Tensor:
    """(count, width) -> (rows, places, width), zero where `present` is false."""
    flat = values.new_zeros(present.numel(), values.shape[1])
    return flat.index_copy(0, present.flatten().nonzero()[:, 0], values).view(
        *present.shape, values.shape[1]
    )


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
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        result: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return result * has_any[:, :, None]
