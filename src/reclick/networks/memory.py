"""The addressing, writing and balancing of a memory of slots."""

import torch
from torch import Tensor
from torch.nn import functional


def unit(vectors: Tensor) -> Tensor:
    """Scaled to length 1, and smooth at 0, where a fresh memory is."""
    return vectors * torch.rsqrt(vectors.square().sum(dim=-1, keepdim=True) + 1e-6)


def address(keys: Tensor, strengths: Tensor, memory: Tensor, slot_keys: Tensor) -> Tensor:
    """Each head's weights over the slots, by its cosine with their contents and their own keys.

    (rows, heads, width), (rows, heads), (rows, slots, width), (slots, width)
    -> (rows, heads, slots)
    """
    cosines = unit(keys.tanh()) @ (unit(memory) + unit(slot_keys.tanh())).transpose(1, 2) / 2
    return torch.softmax(2 * (1 + functional.softplus(strengths))[:, :, None] * cosines, dim=2)


def write(memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """(rows, slots, width), (rows, slots), (rows, width), (rows, width) -> the new memory."""
    return memory + weights[:, :, None] * (add[:, None] - memory * erase[:, None])


def rebalance(weights: Tensor, shift: Tensor, sharpness: Tensor) -> Tensor:
    """Move write weights toward neighbouring slots, then sharpen them again.

    (rows, slots), (rows, 3), (rows, 1) -> (rows, slots)
    """
    stay, left, right = shift.softmax(dim=1).chunk(3, dim=1)
    shifted = stay * weights + left * weights.roll(-1, 1) + right * weights.roll(1, 1)
    power = 4 * (1 + functional.softplus(sharpness))
    return torch.softmax(power * (shifted + 1e-12).log(), dim=1)


def imbalance(usage: Tensor) -> Tensor:
    """How far each slot's share of a row's writes is from the mean, squared and added up."""
    shares = usage / usage.sum(dim=1, keepdim=True).clamp(min=1)
    return (shares - shares.mean(dim=1, keepdim=True)).square().sum(dim=1).mean()
