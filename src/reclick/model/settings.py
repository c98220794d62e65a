"""The settings that a model's shape and arithmetic depend on."""

from typing import Any

from pydantic import SerializeAsAny, field_validator

from reclick.config import Config
from reclick.embeddings import EmbeddingSettings
from reclick.losses import LOSSES, LossSettings
from reclick.networks import NETWORKS, NetworkSettings
from reclick.networks.precision import Precision


class ModelSettings(Config):
    network: SerializeAsAny[NetworkSettings] = NETWORKS.named(NetworkSettings().name).Settings()
    loss: SerializeAsAny[LossSettings] = LossSettings()
    embeddings: EmbeddingSettings = EmbeddingSettings()
    precision: Precision = "auto"
    """Of matrix products in training. `auto`: bfloat16 where the device has it, and it pays."""

    @field_validator("network", mode="before")
    @classmethod
    def _as_its_network_has_them(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return NETWORKS.named(value.get("name", NetworkSettings().name)).Settings(**value)

    @field_validator("loss", mode="before")
    @classmethod
    def _as_its_loss_has_them(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return LOSSES.named(value.get("name", LossSettings().name)).Settings(**value)
