"""What every loss takes and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from reclick.config import Config
from reclick.data.samples import Batch


class LossSettings(Config):
    name: str = "bce"
    """Which loss."""


@dataclass(frozen=True)
class Targets:
    labels: Tensor
    """(rows, labels)"""
    weights: Tensor
    """(rows,), with mean 1 over the training rows."""

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> "Targets":
        return cls(*(torch.from_numpy(array).to(device) for array in (batch.labels, batch.weights)))


SettingsT = TypeVar("SettingsT", bound=LossSettings)


class Loss(ABC, Generic[SettingsT]):
    Settings: ClassVar[type[LossSettings]] = LossSettings
    outputs: ClassVar[tuple[str, ...]] = ("logit",)
    """The names of the network's outputs."""

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings

    @abstractmethod
    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        """(rows, outputs) -> a scalar to minimise."""

    def scores(self, outputs: Tensor) -> Tensor:
        """(rows, outputs) -> (rows,)"""
        return torch.sigmoid(outputs[:, 0])
