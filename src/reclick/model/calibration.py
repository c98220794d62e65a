"""From a network's logits to scores, and what those scores mean."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from reclick import arrays
from reclick.config import Config
from reclick.losses.base import Meaning

Floats = NDArray[np.float64]

# The slope stays above 0, so that calibration never changes an order.
_LEAST_SLOPE = 1e-3
_NEWTON_STEPS = 50


class CalibrationSettings(Config):
    method: Literal["auto", "platt", "none"] = "auto"
    """`auto` fits on validation rows after a ranking loss, or sampled or down-sampled negatives."""
    negative_rate: float = Field(1.0, gt=0, le=1)
    """The share of the negatives that was kept, if the training rows were down-sampled."""


class Calibration(Config):
    """score = sigmoid(slope * logit + intercept). A value is passed through as it is."""

    slope: float = 1.0
    intercept: float = 0.0
    refit: bool = False
    """Whether it is fitted anew on validation rows after each pass, in updates too."""
    meaning: Meaning = "probability"
    note: str = ""
    """What the user should know about the scores."""
    others: tuple["Calibration", ...] = ()
    """Those of the outcomes after the first."""

    @classmethod
    def of(cls, each: Sequence["Calibration"]) -> "Calibration":
        return each[0].model_copy(update={"others": tuple(each[1:])})

    @property
    def each(self) -> list["Calibration"]:
        return [self, *self.others]

    def of_all(self, raw: Floats) -> Floats:
        """For (rows, outcomes)."""
        if not self.others:
            return self(raw[:, 0])[:, None]
        return np.column_stack([each(raw[:, at]) for at, each in enumerate(self.each)])

    def __call__(self, raw: Floats) -> Floats:
        if self.meaning == "value":
            return raw
        return arrays.computed(len(raw), lambda at: sigmoid(self.slope * raw[at] + self.intercept))

    def fitted(self, logits: Floats, labels: Floats, weights: Floats) -> "Calibration":
        """Platt scaling. Its softened targets keep the slope finite where the classes separate."""
        positives = int((labels > 0).sum())
        if positives in (0, len(labels)):
            return self
        soft = np.where(labels > 0, 1 - 1 / (positives + 2), 1 / (len(labels) - positives + 2))
        center, spread = float(logits.mean()), float(logits.std()) or 1.0
        inputs = np.stack([(logits - center) / spread, np.ones(len(logits))])
        weights = weights / weights.sum()

        def loss(line: Floats) -> float:
            logits = line @ inputs
            softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
            return float(weights @ (softplus - soft * logits))

        rate = float(weights @ soft)
        line = flat = np.array([_LEAST_SLOPE, math.log(rate / (1 - rate))])
        least = loss(line)
        for _ in range(_NEWTON_STEPS):
            chance = sigmoid(line @ inputs)
            curvature = (inputs * (weights * chance * (1 - chance))) @ inputs.T + 1e-12 * np.eye(2)
            step = np.linalg.solve(curvature, inputs @ (weights * (chance - soft)))
            while (found := loss(line - step)) > least:
                step /= 2
            line, least = line - step, found
            if np.abs(step).max() < 1e-6:
                break
        slope, intercept = (line if line[0] > _LEAST_SLOPE else flat).tolist()
        update = {"slope": slope / spread, "intercept": intercept - slope * center / spread}
        return self.model_copy(update=update)

    def carried_over(self, before: Floats, after: Floats) -> "Calibration":
        """For a model whose logits on some rows have moved. It undoes their shift and stretch."""
        stretch = float(after.std() / before.std()) if before.std() and after.std() else 1.0
        slope = self.slope / stretch
        intercept = self.intercept + float(self.slope * before.mean() - slope * after.mean())
        return self.model_copy(update={"slope": slope, "intercept": intercept})


def sigmoid(logits: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))
