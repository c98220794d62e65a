"""The settings that a model's shape depends on."""

from collections.abc import Mapping
from typing import Any

from pydantic import SerializeAsAny, field_validator

from reclick.config import Config
from reclick.embeddings import EmbeddingSettings
from reclick.errors import InputError, suggest
from reclick.losses import LOSSES, Loss, LossSettings
from reclick.networks import NETWORKS, Network, NetworkSettings


def network_named(name: object) -> type[Network[Any]]:
    return _named("model", NETWORKS, name)  # type: ignore[no-any-return]


def loss_named(name: object) -> type[Loss[Any]]:
    return _named("loss", LOSSES, name)  # type: ignore[no-any-return]


def _named(kind: str, known: Mapping[str, Any], name: object) -> Any:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"There is no {kind} {name!r}. {suggest(str(name), known)}")
    return known[name]


class ModelSettings(Config):
    network: SerializeAsAny[NetworkSettings] = network_named(NetworkSettings().name).Settings()
    loss: SerializeAsAny[LossSettings] = LossSettings()
    embeddings: EmbeddingSettings = EmbeddingSettings()

    @field_validator("network", mode="before")
    @classmethod
    def _as_its_network_has_them(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return network_named(value.get("name", NetworkSettings().name)).Settings(**value)

    @field_validator("loss", mode="before")
    @classmethod
    def _as_its_loss_has_them(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return loss_named(value.get("name", LossSettings().name)).Settings(**value)
