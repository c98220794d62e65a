"""The zero-inflated lognormal: a chance of any value at all, and a lognormal for its size."""

import math
from types import MappingProxyType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from reclick.losses.base import Loss, LossSettings, Targets, center_and_scale

_LEAST_DEVIATION = math.sqrt(1e-7)
_LARGEST_LOG = 80.0


class ZILN(Loss[LossSettings]):
    outputs = ("logit", "log_mean", "log_deviation")
    meaning = "value"
    defaults = MappingProxyType({"metric": "gini"})

    def fit(self, labels: NDArray[np.float64], weights: NDArray[np.float64]) -> None:
        self.fitted = center_and_scale(np.log(labels[labels > 0]), weights[labels > 0])

    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        labels, (mean, deviation) = targets.labels[:, 0], self._lognormal(outputs)
        positive = (labels > 0).float()
        logs = torch.where(labels > 0, labels, 1).log()
        size = (
            logs + deviation.log() + (math.log(2 * math.pi) + ((logs - mean) / deviation) ** 2) / 2
        )
        chance = functional.binary_cross_entropy_with_logits(
            outputs[:, 0], positive, reduction="none"
        )
        return (targets.weights * (chance + positive * size)).mean()

    def scores(self, outputs: Tensor) -> Tensor:
        mean, deviation = self._lognormal(outputs)
        return outputs[:, 0].sigmoid() * (mean + deviation**2 / 2).clamp(max=_LARGEST_LOG).exp()

    def _lognormal(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        center, scale = self.fitted["center"], self.fitted["scale"]
        deviation = (scale * functional.softplus(outputs[:, 2])).clamp(min=_LEAST_DEVIATION)
        return center + scale * outputs[:, 1], deviation
