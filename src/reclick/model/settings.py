"""The settings that a model's shape and arithmetic depend on."""

from typing import Any

from pydantic import SerializeAsAny, ValidationInfo, field_validator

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

    @field_validator("network", "loss", mode="before")
    @classmethod
    def _with_the_class_of_their_name(cls, value: Any, info: ValidationInfo) -> Any:
        """Each network and each loss has a settings class of its own."""
        if not isinstance(value, dict):
            return value
        field = str(info.field_name)
        name = value.get("name", cls.model_fields[field].default.name)
        return (NETWORKS if field == "network" else LOSSES).named(name).Settings(**value)
