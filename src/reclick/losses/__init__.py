"""Losses. Each sets how many outputs a network has, and turns them into a score."""

from typing import Any

from reclick.losses.base import Loss, LossSettings, Targets
from reclick.losses.bce import BCE

__all__ = ["LOSSES", "Loss", "LossSettings", "Targets"]

LOSSES: dict[str, type[Loss[Any]]] = {"bce": BCE}
