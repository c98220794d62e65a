"""What every loss takes and gives."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.config import Config
from reclick.data import Batch
from reclick.embeddings.transfer import is_host, to_device

Meaning = Literal["probability", "ranking", "value"]


class LossSettings(Config):
    name: str = "bce"
    """Which loss. Each has settings of its own."""


@dataclass(frozen=True)
class Targets:
    labels: Tensor
    """(rows, labels)"""
    weights: Tensor
    """(rows,), with mean 1 over the training rows."""
    epoch: int = 1
    users: Tensor | None = None
    """(rows,): each row's user or request, from 0 within the batch. Set for a ranking loss."""
    user_weights: Tensor | None = None
    """(users,): what a user's loss is multiplied by, so that all weigh the same over a pass."""
    host: "Targets | None" = None
    """The same on the CPU, if these are not. Shapes that come from there need no wait for a GPU."""

    @classmethod
    def of(cls, batch: Batch, epoch: int, device: torch.device) -> "Targets":
        def made_by(tensor: Callable[[NDArray[Any]], Tensor]) -> "Targets":
            targets = cls(tensor(batch.labels), tensor(batch.weights), epoch)
            if batch.users is None:
                return targets
            codes, weights = batch.users
            return replace(targets, users=tensor(codes), user_weights=tensor(weights))

        host = made_by(torch.from_numpy)
        if is_host(device):
            return host
        return replace(made_by(partial(to_device, device=device)), host=host)


SettingsT = TypeVar("SettingsT", bound=LossSettings)


class Loss(ABC, Generic[SettingsT]):
    Settings: ClassVar[type[LossSettings]] = LossSettings
    outputs: ClassVar[tuple[str, ...]] = ("logit",)
    """The names of the network's outputs."""
    meaning: ClassVar[Meaning] = "probability"
    """What it trains for. `ranking` gets batches of whole users, and `value` real labels."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Other settings whose defaults this loss changes, by their full names."""
    paper: ClassVar[Mapping[str, Any]] = {}
    """The settings that `--preset paper` gives this loss."""

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings
        self.fitted: dict[str, float] = {}
        """Numbers that `fit` takes from the training labels. They are saved with the model."""

    @abstractmethod
    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        """(rows, outputs) -> a scalar to minimise."""

    def scores(self, outputs: Tensor) -> Tensor:
        """(rows, outputs) -> (rows,): the value, or else the logit, which is then calibrated."""
        return outputs[:, 0]

    def fit(self, labels: NDArray[np.float64], weights: NDArray[np.float64]) -> None:
        """Look at the training labels once, before the first pass."""

    @property
    def within(self) -> Literal["request", "user"]:
        """For a `ranking` loss: whose rows stay together in a batch."""
        return "user"

    @property
    def pairs_users(self) -> bool:
        return self.meaning == "ranking" and self.within == "user"

    @property
    def alternatives(self) -> dict[str, tuple[float, ...]]:
        """For those of its settings that the user left open, the other values that `auto` tries."""
        return {}

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        changed = copy.copy(self)
        changed.settings = self.settings.model_copy(update=changes)
        return changed

    def is_warming_up(self, epoch: int) -> bool:
        """A warm-up pass runs on shuffled rows, and early stopping neither counts nor keeps it."""
        return False

    @property
    def title(self) -> str:
        """The name to put beside figures."""
        return self.settings.name


def center_and_scale(values: NDArray[np.float64], weights: NDArray[np.float64]) -> dict[str, float]:
    """A network's outputs start near 0 and move by about 1, whatever unit the labels are in."""
    if not weights.any():
        return {"center": 0.0, "scale": 1.0}
    center = float(np.average(values, weights=weights))
    variance = float(np.average((values - center) ** 2, weights=weights))
    return {"center": center, "scale": variance**0.5 or 1.0}
