"""The parts of a model, and how they score rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from reclick.data.pipeline import Pipeline
from reclick.data.samples import Samples
from reclick.embeddings import Bank, create_bank
from reclick.losses import LOSSES, Loss
from reclick.metrics import Metrics, summarize
from reclick.model.calibration import Calibration
from reclick.model.settings import ModelSettings
from reclick.networks import NETWORKS, Inputs, Layout, Network

_SCORING_BATCH = 2048


@dataclass
class Parts:
    pipeline: Pipeline
    settings: ModelSettings
    device: torch.device
    networks: list[Network[Any]] = field(default_factory=list)
    banks: list[Bank] = field(default_factory=list)
    pairs: list[tuple[int, int]] = field(default_factory=list)
    """The (network, bank) pairs that score. Their outputs are averaged."""
    calibration: Calibration = field(default_factory=Calibration)

    @cached_property
    def loss(self) -> Loss[Any]:
        return LOSSES.named(self.settings.loss.name)(self.settings.loss)

    def add_network(self) -> Network[Any]:
        """Add a network with random weights, from PyTorch's global generator."""
        pipeline, settings = self.pipeline, self.settings
        dim, outputs = settings.embeddings.dim, len(self.loss.outputs)
        layout = Layout.of(pipeline.schema, pipeline.encoder, dim, outputs)
        network = NETWORKS.named(settings.network.name)(layout, settings.network)
        self.networks.append(network.to(self.device))
        return network

    def add_bank(self) -> Bank:
        """Add a bank of zeros, with the tables that the networks read."""
        lookups = self.networks[0].lookups.values()
        self.banks.append(create_bank(lookups, self.settings.embeddings, self.device))
        return self.banks[-1]

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        return self.calibration(self.raw_scores(samples))

    @torch.no_grad()
    def raw_scores(self, samples: Samples) -> NDArray[np.float64]:
        """Logits before calibration, or values."""
        scores, done = np.empty(len(samples)), 0
        pairs = [(self.networks[network].eval(), self.banks[bank]) for network, bank in self.pairs]
        for batch in samples.in_order(_SCORING_BATCH):
            outputs = [
                network(Inputs(bank.lookup(network.lookups, batch), batch, self.device)).values
                for network, bank in pairs
            ]
            # In float32 the sigmoid would turn large outputs into ties.
            mean = torch.stack(outputs).cpu().double().mean(dim=0)
            scores[done : done + batch.size] = self.loss.scores(mean).numpy()
            done += batch.size
        return scores

    def measure(self, samples: Samples, scores: NDArray[np.float64]) -> Metrics:
        return summarize(
            samples.labels[:, 0],
            scores,
            weights=samples.weights,
            users=samples.users,
            groups=samples.groups,
            real=self.pipeline.schema.real_labels,
        )

    def snapshot(self) -> Callable[[], None]:
        """Copy all that training changes. Calling the result puts it back."""
        holders: list[Network[Any] | Bank] = [*self.networks, *self.banks]
        copies = [
            {name: tensor.to("cpu", copy=True) for name, tensor in holder.state_dict().items()}
            for holder in holders
        ]

        calibration = self.calibration

        def restore() -> None:
            self.calibration = calibration
            for holder, copy in zip(holders, copies, strict=True):
                holder.load_state_dict(copy)

        return restore
