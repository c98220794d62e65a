"""A loss for each outcome, on its own share of the network's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import torch
from torch import Tensor

from reclick.errors import InputError
from reclick.losses.base import Loss, Targets


@dataclass(frozen=True)
class Heads:
    """With one label there is one head, whose loss gets all that the network gives."""

    losses: Sequence[Loss[Any]]
    weights: Sequence[float] = (1.0,)
    parents: Sequence[int | None] = (None,)
    """For each, the outcome that it can only follow. Its chance is then a product with that."""

    def __len__(self) -> int:
        return len(self.losses)

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(len(loss.outputs) for loss in self.losses)

    @cached_property
    def parents_first(self) -> list[int]:
        edges = {at: [] if parent is None else [parent] for at, parent in enumerate(self.parents)}
        try:
            return list(TopologicalSorter(edges).static_order())
        except CycleError:
            raise InputError("The outcomes of outcomes.after form a circle. Drop one.") from None

    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        if len(self) == 1:
            return self.losses[0](outputs, targets)
        heads = zip(self.losses, self.weights, self._own(outputs), strict=True)
        each = [w * loss(own, _of(targets, at)) for at, (loss, w, own) in enumerate(heads)]
        return torch.stack(each).sum()

    def scores(self, outputs: Tensor) -> Tensor:
        """(rows, outputs) -> (rows, outcomes): values, or logits before calibration."""
        heads = zip(self.losses, self._own(outputs), strict=True)
        return torch.stack([loss.scores(own) for loss, own in heads], dim=1)

    def _own(self, outputs: Tensor) -> list[Tensor]:
        if len(self) == 1:
            return [outputs]
        ends = [sum(self.widths[: at + 1]) for at in range(len(self))]
        own = [outputs[:, end - width : end] for end, width in zip(ends, self.widths, strict=True)]
        for at in self.parents_first:
            if (parent := self.parents[at]) is not None:
                both = _logit_of_both(own[parent][:, :1], own[at][:, :1])
                own[at] = torch.cat([both, own[at][:, 1:]], dim=1)
        return own


def _logit_of_both(first: Tensor, second: Tensor) -> Tensor:
    """That of sigmoid(first) * sigmoid(second), which this form keeps exact near 0 and 1."""
    return -torch.logsumexp(-torch.stack([first, second, first + second]), dim=0)


def _of(targets: Targets, at: int) -> Targets:
    """One outcome's labels. A row where it is masked has weight 0."""
    labels = targets.labels[:, at : at + 1]
    weights = targets.weights * ~labels[:, 0].isnan()
    host = targets.host and _of(targets.host, at)
    return replace(targets, labels=labels.nan_to_num(), weights=weights, host=host)
