"""What every network takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reclick.config import Config
from reclick.data import Batch
from reclick.embeddings import Field, Lookup
from reclick.embeddings.transfer import to_device
from reclick.networks.groups import Groups
from reclick.networks.layout import Layout
from reclick.networks.recurrence import Steps


class NetworkSettings(Config):
    name: str = "dnn"
    """Which network. Each has settings of its own."""


@dataclass(frozen=True)
class Inputs:
    """One batch: `inputs[name]` is the answer to the network's lookup of that name."""

    embeddings: Mapping[str, Tensor]
    batch: Batch
    device: torch.device

    def __getitem__(self, name: str) -> Tensor:
        return self.embeddings[name]

    @property
    def dense(self) -> Tensor:
        """(rows, layout.dense)"""
        return to_device(self.batch.dense, self.device)

    @property
    def labels(self) -> Tensor:
        """(rows, outcomes), for auxiliary losses. NaN where masked, and zeros in scoring."""
        return to_device(self.batch.labels, self.device)

    def ages(self, field: Field) -> Tensor:
        """(tokens,): how old each event of a history is, in minutes, or else in events."""
        return to_device(self.batch.ages[field.name](), self.device)

    def ids(self, field: Field) -> Tensor:
        """(rows,), or (tokens,) for a list."""
        return to_device(self.batch.ids[field.name].expanded().values, self.device)

    def lengths(self, field: Field) -> Tensor:
        """(rows,): how many tokens of a list each row has."""
        return self.offsets(field).diff()

    def offsets(self, field: Field) -> Tensor:
        """(rows + 1,): where each row's tokens of a list start, and where the last end."""
        return to_device(self._list(field)[1], self.device)

    def steps(self, field: Field) -> Steps:
        """A list's tokens, arranged for a recurrence."""
        return Steps(np.diff(self._list(field)[1]), self.device)

    def groups(self, field: Field) -> Groups:
        """A list's tokens, grouped by ID within each row."""
        ids, offsets = self._list(field)
        return Groups(ids, np.diff(offsets), self.device)

    def distinct(self, field: Field) -> tuple["Inputs", Tensor | None]:
        """With one row for each list that rows share, and each row's list. None if none is shared.

        Only what it says of `field` holds.
        """
        ids = self.batch.ids[field.name]
        if ids.owners is None or ids.offsets is None:
            return self, None
        is_first = np.diff(ids.owners, prepend=-1) > 0
        sizes, ages = np.diff(ids.offsets)[ids.owners], self.batch.ages.get(field.name)
        batch = replace(
            self.batch,
            ids={field.name: ids._replace(owners=None)},
            ages={field.name: lambda: ages()[np.repeat(is_first, sizes)]} if ages else {},
        )
        return replace(self, batch=batch), to_device(ids.owners, self.device)

    def _list(self, field: Field) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        ids = self.batch.ids[field.name].expanded()
        assert ids.offsets is not None, f"{field.name} is no list"
        return ids.values, ids.offsets


@dataclass(frozen=True)
class Output:
    values: Tensor
    """(rows, layout.outputs), before any sigmoid."""
    auxiliary_losses: dict[str, Tensor] = field(default_factory=dict)
    """Scalars that training adds to the loss."""


SettingsT = TypeVar("SettingsT", bound=NetworkSettings)


class Network(nn.Module, Generic[SettingsT]):
    """A module with no embedding table. It fills `lookups`, and a bank answers them."""

    Settings: ClassVar[type[NetworkSettings]] = NetworkSettings
    paper: ClassVar[Mapping[str, Any]] = {}
    """The settings that `--preset paper` gives this network, by their full names."""

    def __init__(self, layout: Layout, settings: SettingsT) -> None:
        super().__init__()
        self.layout = layout
        self.settings = settings
        self.lookups: dict[str, Lookup] = {}

    @property
    def pools_every_list(self) -> bool:
        """Then samples with the same list, as an event and its negatives, can share it."""
        return all(lookup.pooling is not None for lookup in self.lookups.values())

    @property
    def trains_on_shared_lists(self) -> bool:
        return self.pools_every_list

    @property
    def shares_lists(self) -> bool:
        """Whether it can score a batch whose rows share lists."""
        return self.trains_on_shared_lists

    def forward(self, inputs: Inputs) -> Output:
        raise NotImplementedError
