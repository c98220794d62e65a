"""Exact losses over all of a user's (positive, negative) pairs, in bounded memory."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from reclick.embeddings.transfer import all_to_device, to_device

PairLoss = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From the gaps (positive's score less negative's) to each pair's loss, and its derivative."""

_PAIRS_AT_ONCE = 1 << 19


def smooth_auc(tau: float) -> PairLoss:
    """Minus a sigmoid in place of AUC's step. As tau falls to 0, the mean nears minus the AUC."""

    def loss(gaps: Tensor) -> tuple[Tensor, Tensor]:
        won = torch.sigmoid(gaps / tau)
        return -won, won * (won - 1) / tau

    return loss


def bpr(gaps: Tensor) -> tuple[Tensor, Tensor]:
    return functional.softplus(-gaps), -torch.sigmoid(-gaps)


def loss_by_user(
    pair_loss: PairLoss, scores: Tensor, positive: Tensor, users: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Each user's mean loss over their pairs, and whether they have any. With none it is 0.

    All four tensors are (rows,). `users` counts from 0. A pair weighs the product of its rows.
    All but `scores` are on the CPU, where the pairs are laid out, and so is the second result.
    """
    side = 2 * users + positive
    totals = weights.new_zeros(2 * (int(users.max()) + 1)).index_add_(0, side, weights)
    has_pairs = (totals.view(-1, 2) > 0).all(dim=1)
    shares = torch.where(has_pairs[users], weights / totals[side], 0)
    losses: Tensor = _OverPairs.apply(  # type: ignore[no-untyped-call]
        scores, positive, users, shares, len(has_pairs), pair_loss
    )
    return losses, has_pairs


class _Side(NamedTuple):
    """The positives or the negatives of some users, a line each. Padding has a share of 0."""

    rows: Tensor
    shares: Tensor

    def part(self, lines: slice, places: slice = slice(None)) -> "_Side":
        return _Side(self.rows[lines, places], self.shares[lines, places])


def _blocks(
    positive: Tensor, users: Tensor, shares: Tensor, count: int, device: torch.device
) -> Iterator[tuple[Tensor, _Side, _Side]]:
    """Users of a like size side by side, so that their pairs need no index of their own."""
    used = (shares > 0).nonzero()[:, 0]
    side = (2 * users + positive)[used]
    order, sizes = used[side.argsort(stable=True)], side.bincount(minlength=2 * count)
    starts = sizes.cumsum(0) - sizes

    def padded(sides: Tensor) -> _Side:
        places = torch.arange(int(sizes[sides].max()))
        is_real = places < sizes[sides, None]
        rows = order[starts[sides, None] + places * is_real]
        return _Side(rows, shares[rows] * is_real)

    with_pairs = sizes[1::2].nonzero()[:, 0]
    octaves = sizes.view(-1, 2)[with_pairs].float().log2().long()
    kinds = 64 * octaves[:, 0] + octaves[:, 1]
    for kind in kinds.unique():
        who = with_pairs[kinds == kind]
        laid_out = who, *padded(2 * who + 1), *padded(2 * who)
        who, *sides = all_to_device([each.numpy() for each in laid_out], device)
        above, below = _Side(*sides[:2]), _Side(*sides[2:])
        positives, negatives = above.rows.shape[1], below.rows.shape[1]
        height, width = (max(_PAIRS_AT_ONCE // n, 1) for n in (positives * negatives, negatives))
        for line, place in product(range(0, len(who), height), range(0, positives, width)):
            lines = slice(line, line + height)
            yield who[lines], above.part(lines, slice(place, place + width)), below.part(lines)


class _OverPairs(torch.autograd.Function):
    """Adds up the gradient as it goes, since autograd would keep every pair until the end."""

    @staticmethod
    def forward(
        ctx: Any,
        scores: Tensor,
        positive: Tensor,
        users: Tensor,
        shares: Tensor,
        count: int,
        pair_loss: PairLoss,
    ) -> Tensor:
        losses, gradient = scores.new_zeros(count), torch.zeros_like(scores)
        for who, above, below in _blocks(positive, users, shares.detach(), count, scores.device):
            gaps = scores[above.rows].unsqueeze(2) - scores[below.rows].unsqueeze(1)
            values, slopes = pair_loss(gaps)
            # Sums of sums, or float32 would lose millions of tiny terms.
            by_row = (values * below.shares.unsqueeze(1)).sum(2)
            losses.index_add_(0, who, (by_row * above.shares).sum(1))
            up = (slopes * below.shares.unsqueeze(1)).sum(2) * above.shares
            down = (slopes * above.shares.unsqueeze(2)).sum(1) * below.shares
            gradient.index_add_(0, above.rows.flatten(), up.flatten())
            gradient.index_add_(0, below.rows.flatten(), down.flatten(), alpha=-1)
        ctx.save_for_backward(gradient, to_device(users.numpy(), scores.device))
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_user: Tensor) -> tuple[Tensor | None, ...]:
        gradient, users = ctx.saved_tensors
        return gradient * by_user[users], None, None, None, None, None
