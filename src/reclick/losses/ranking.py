"""Losses on the order within each request or user: Smooth-AUC and BPR. All weigh the same."""

from abc import abstractmethod
from types import MappingProxyType
from typing import Literal, TypeVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from reclick.losses import pairs
from reclick.losses.base import Loss, LossSettings, Targets
from reclick.losses.bce import bce


class RankingSettings(LossSettings):
    within: Literal["request", "user"] = "user"
    """Whose rows are paired. By default a request's, if the log has requests with both classes."""
    on: Literal["logits", "probabilities"] = "logits"
    """What the scores of a pair are, before they are compared."""
    bce_mix: NonNegativeFloat = 0.0
    """How much BCE is added."""
    bce_warmup: NonNegativeInt = 0
    """How many epochs of plain BCE come first."""


class SmoothAUCSettings(RankingSettings):
    bce_mix: NonNegativeFloat = 0.5
    """How much BCE is added, which also moves badly ordered pairs. By default `auto` chooses."""
    tau: PositiveFloat | None = None
    """The sigmoid's temperature. Unset: 1 on logits, 0.02 on probabilities, or as `auto` finds."""
    final_tau: PositiveFloat | None = None
    """The temperature that annealing ends at. Unset: it stays at `tau`."""
    anneal_epochs: PositiveInt = 10
    """How many epochs annealing takes, with equal ratios between them."""

    def tau_at(self, epoch: int) -> float:
        first = self.tau or (1.0 if self.on == "logits" else 0.02)
        done = min((epoch - 1 - self.bce_warmup) / self.anneal_epochs, 1)
        return float(first * ((self.final_tau or first) / first) ** done)


RankingSettingsT = TypeVar("RankingSettingsT", bound=RankingSettings)


class RankingLoss(Loss[RankingSettingsT]):
    meaning = "ranking"
    # A batch of a few users has statistics that scoring would never see.
    defaults = MappingProxyType({"metric": "user_auc", "network.batch_norm": False})

    @property
    def within(self) -> Literal["request", "user"]:
        return self.settings.within

    @abstractmethod
    def pair_loss(self, epoch: int) -> pairs.PairLoss: ...

    def is_warming_up(self, epoch: int) -> bool:
        return epoch <= self.settings.bce_warmup

    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        if self.is_warming_up(targets.epoch):
            return bce(outputs, targets)
        host = targets.host or targets
        assert host.users is not None
        assert targets.user_weights is not None
        scores = outputs[:, 0] if self.settings.on == "logits" else outputs[:, 0].sigmoid()
        rows = scores, host.labels[:, 0] > 0, host.users, host.weights
        loss = pairs.loss_by_user(self.pair_loss(targets.epoch), *rows)[0] @ targets.user_weights
        return (
            loss + self.settings.bce_mix * bce(outputs, targets) if self.settings.bce_mix else loss
        )

    @property
    def title(self) -> str:
        mix, warmup = self.settings.bce_mix, self.settings.bce_warmup
        parts = [f"{mix:g} bce mixed in"] * bool(mix) + [f"bce up to epoch {warmup}"] * bool(warmup)
        return self.settings.name + (f" (a hybrid: {', '.join(parts)})" if parts else "")


class BPR(RankingLoss[RankingSettings]):
    Settings = RankingSettings

    def pair_loss(self, epoch: int) -> pairs.PairLoss:
        return pairs.bpr


class SmoothAUC(RankingLoss[SmoothAUCSettings]):
    Settings = SmoothAUCSettings
    paper = MappingProxyType({"loss.on": "probabilities", "loss.bce_mix": 0})

    def pair_loss(self, epoch: int) -> pairs.PairLoss:
        return pairs.smooth_auc(self.settings.tau_at(epoch))

    @property
    def alternatives(self) -> dict[str, tuple[float, ...]]:
        tau = self.settings.tau_at(1)
        values = {"bce_mix": (0.0, 2.0), "tau": (0.3 * tau, 3 * tau)}
        return {n: each for n, each in values.items() if n not in self.settings.model_fields_set}
