"""Losses. Each sets how many outputs a network has, and turns them into a score."""

from typing import Any

from reclick.losses.base import Loss, LossSettings, Targets
from reclick.losses.bce import BCE
from reclick.losses.heads import Heads
from reclick.losses.mse import MSE
from reclick.losses.ranking import BPR, SmoothAUC
from reclick.losses.ziln import ZILN
from reclick.registry import Registry

__all__ = ["LOSSES", "Heads", "Loss", "LossSettings", "Targets", "register"]

LOSSES: Registry[type[Loss[Any]]] = Registry(
    "loss", {"bce": BCE, "bpr": BPR, "smooth-auc": SmoothAUC, "mse": MSE, "ziln": ZILN}
)
register = LOSSES.register
