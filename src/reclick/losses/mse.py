"""Squared error, on labels that are standardised for training."""

from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from reclick.losses.base import Loss, LossSettings, Targets, center_and_scale


class MSE(Loss[LossSettings]):
    outputs = ("value",)
    meaning = "value"
    defaults = MappingProxyType({"metric": "rmse"})

    def fit(self, labels: NDArray[np.float64], weights: NDArray[np.float64]) -> None:
        self.fitted = center_and_scale(labels, weights)

    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        wanted = (targets.labels[:, 0] - self.fitted["center"]) / self.fitted["scale"]
        return (targets.weights * (outputs[:, 0] - wanted).square()).mean()

    def scores(self, outputs: Tensor) -> Tensor:
        return self.fitted["center"] + self.fitted["scale"] * outputs[:, 0]
