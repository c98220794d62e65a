"""Smooth-AUC and BPR as modules, and the batches of whole users that they need."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.utils.data import Sampler

from reclick.data import MOST_ROWS_OF_A_USER, BatchRows, by_users
from reclick.errors import InputError
from reclick.losses import pairs


class _PairwiseLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.skipped_users = 0
        """How many users, over all calls, had one class and so were left out."""

    def _pair_loss(self) -> pairs.PairLoss:
        raise NotImplementedError

    def forward(
        self, scores: Tensor, labels: Tensor, users: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        """The mean over users of the mean over their pairs; 0 if no user has both classes.

        Each tensor has one value a row. A label above 0 is positive. `users` are any integers.
        """
        scores = scores.flatten().to(torch.promote_types(scores.dtype, torch.float32))
        weights = (torch.ones(len(scores)) if weights is None else weights).to("cpu", scores.dtype)
        sizes = [tensor.numel() for tensor in (scores, labels, users, weights)]
        if len(set(sizes)) > 1:
            raise InputError(
                f"Scores, labels, users and weights have {sizes} values. Give each one a row."
            )
        if not sizes[0]:
            return scores.sum()
        codes = users.cpu().flatten().unique(return_inverse=True)[1]
        positive = labels.cpu().flatten() > 0
        losses, has_pairs = pairs.loss_by_user(
            self._pair_loss(), scores, positive, codes, weights.flatten()
        )
        counted = int(has_pairs.sum())
        self.skipped_users += len(has_pairs) - counted
        return losses.sum() / max(counted, 1)


class SmoothAUCLoss(_PairwiseLoss):
    """Minus the smoothed AUC of each user, from -1 to 0.

    The default `tau` is the paper's, for probabilities. For logits, start from 1. To anneal it,
    set the attribute between epochs.
    """

    def __init__(self, tau: float = 0.02) -> None:
        super().__init__()
        if not tau > 0:
            raise InputError(f"tau is {tau}. Give a number above 0.")
        self.tau = tau

    def _pair_loss(self) -> pairs.PairLoss:
        return pairs.smooth_auc(self.tau)


class BPRLoss(_PairwiseLoss):
    """softplus(negative's score - positive's score). Give it logits."""

    def _pair_loss(self) -> pairs.PairLoss:
        return pairs.bpr


class UserBatchSampler(Sampler[list[int]]):
    """A `batch_sampler` for a DataLoader: whole users, about `batch_size` rows, anew each epoch.

    A user with more than `most_rows` is spread over several batches. With `labels`, each of
    those gets its share of the positives.
    """

    def __init__(
        self,
        users: ArrayLike,
        batch_size: int,
        *,
        labels: ArrayLike | None = None,
        most_rows: int = MOST_ROWS_OF_A_USER,
        seed: int = 0,
    ) -> None:
        self._users = np.unique(np.asarray(users).ravel(), return_inverse=True)[1]
        rows = len(self._users)
        self._positive = np.zeros(rows, bool) if labels is None else np.ravel(labels) > 0
        if min(batch_size, most_rows, rows) < 1 or len(self._positive) != rows:
            raise InputError("Give a user, and any label, for each row, and sizes of 1 or more.")
        self._sizes, self._random = (batch_size, most_rows), np.random.default_rng(seed)
        self._batches, self._used = self._draw(), False

    def __len__(self) -> int:
        """The number of batches in the epoch under way. It varies a little from one to the next."""
        return len(self._batches)

    def __iter__(self) -> Iterator[list[int]]:
        self._batches, self._used = self._draw() if self._used else self._batches, True
        for batch in self._batches:
            yield batch.positions.tolist()

    def _draw(self) -> list[BatchRows]:
        size, most_rows = self._sizes
        return by_users(self._users, self._positive, size, self._random, most_rows)
