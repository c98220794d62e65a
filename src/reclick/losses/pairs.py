"""Exact losses over all of a user's (positive, negative) pairs, in bounded memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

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
    """
    side = 2 * users + positive
    totals = weights.new_zeros(2 * (int(users.max()) + 1)).index_add_(0, side, weights)
    has_pairs = (totals.view(-1, 2) > 0).all(dim=1)
    shares = torch.where(has_pairs[users], weights / totals[side], 0)
    losses: Tensor = _OverPairs.apply(  # type: ignore[no-untyped-call]
        scores, positive, users, shares, len(has_pairs), pair_loss
    )
    return losses, has_pairs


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
        order = users.argsort(stable=True)
        order = order[shares[order] > 0]
        positives, negatives = order[positive[order]], order[~positive[order]]
        counts = users[negatives].bincount(minlength=count)
        partners, first_partner = (
            each[users[positives]] for each in (counts, counts.cumsum(0) - counts)
        )
        losses, gradient = scores.new_zeros(count), torch.zeros_like(scores)
        chunk = (partners.cumsum(0) - 1) // _PAIRS_AT_ONCE
        sizes = chunk.unique_consecutive(return_counts=True)[1].tolist() or [0]
        for rows, many, first in zip(
            *(t.split(sizes) for t in (positives, partners, first_partner)), strict=True
        ):
            which = torch.repeat_interleave(many)
            places = (
                torch.arange(len(which), device=which.device)
                + (first - many.cumsum(0) + many)[which]
            )
            above, below = rows[which], negatives[places]
            values, slopes = pair_loss(scores[above] - scores[below])
            share = shares[above] * shares[below]
            # Summed within the chunk first, or float32 would lose millions of tiny terms.
            by_row = scores.new_zeros(len(rows)).index_add_(0, which, values * share)
            losses.index_add_(0, users[rows], by_row)
            slopes = slopes * share
            gradient.index_add_(0, above, slopes).index_add_(0, below, -slopes)
        ctx.save_for_backward(gradient, users)
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_user: Tensor) -> tuple[Tensor | None, ...]:
        gradient, users = ctx.saved_tensors
        return gradient * by_user[users], None, None, None, None, None
