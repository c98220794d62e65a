"""The model as it scores rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick import arrays
from reclick.data import Batch, Pipeline, Profile, Samples
from reclick.embeddings import Bank
from reclick.embeddings.transfer import is_host, sent_whole
from reclick.kernels.threads import results_of
from reclick.losses import Heads
from reclick.model.calibration import Calibration
from reclick.model.fused_scorer import FusedScorer
from reclick.model.order import Order
from reclick.model.settings import ModelSettings
from reclick.networks import Inputs, Network
from reclick.ranks import Ranks
from reclick.ranks.shares import to_score

_SCORING_BATCH, _LARGE_SCORING_BATCH = 2048, 8192

Embedded = Callable[[tuple[int, int], Batch], Mapping[str, Tensor]]


@dataclass(frozen=True)
class Predictor:
    """All that scoring reads. Its banks are in memory, and scoring changes nothing in it."""

    pipeline: Pipeline
    settings: ModelSettings
    device: torch.device
    heads: Heads
    networks: tuple[Network[Any], ...]
    banks: Mapping[int, Bank]
    pairs: tuple[tuple[int, int], ...]
    """The (network, bank) pairs that score. Their raw scores are averaged."""
    calibration: Calibration
    ranks: Ranks
    profile: Profile
    order: Order | None = None
    """What stands in place of the first outcome as the score."""

    @property
    def outcomes(self) -> list[str]:
        """Empty with one label."""
        return self.pipeline.schema.outcome_names

    def ordered_by(self, text: str | None) -> "Predictor":
        return self if text is None else replace(self, order=Order.parse(text, self.outcomes))

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        return self.finished(self.raw_scores(samples))

    def raw_scores(self, samples: Samples) -> NDArray[np.float64]:
        """Logits before calibration, or values. They rise with the scores."""
        if self.order is not None:
            return self.order(self.outcome_scores(samples))
        return self.raw_outcome_scores(samples)[:, 0]

    def finished(self, raw: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.calibration(raw) if self.order is None else raw

    def outcome_scores(self, samples: Samples) -> NDArray[np.float64]:
        """(samples, outcomes)"""
        return self.calibration.of_all(self.raw_outcome_scores(samples))

    def raw_outcome_scores(self, samples: Samples) -> NDArray[np.float64]:
        samples = self.pipeline.as_read(samples)
        if not self.ranks.is_job:
            return self._own_scores(samples).numpy()
        own = self._own_scores(to_score(samples, self.ranks))
        return self.ranks.concatenated(own)[: len(samples)].numpy()

    def _own_scores(self, samples: Samples) -> Tensor:
        total = torch.from_numpy(arrays.zeros(len(samples) * len(self.heads), np.float64))
        total, done = total.view(-1, len(self.heads)), 0
        for batch in self._batches(samples):
            with sent_whole(batch, self.device):
                total[done : done + batch.size] = self.batch_scores(batch)
            done += batch.size
        return total

    def embedded(self, pair: tuple[int, int], batch: Batch) -> dict[str, Tensor]:
        return self.banks[pair[1]].lookup(self.networks[pair[0]].lookups, batch)

    @torch.no_grad()
    def batch_scores(self, batch: Batch, embedded: Embedded | None = None) -> Tensor:
        """The members of an ensemble share the batch, whose signals can cost more than they do."""
        total = torch.zeros(batch.size, len(self.heads), dtype=torch.float64)
        for pair in self.pairs:
            if embedded is None and (fused := self._fused[pair]):
                outputs = fused(batch)
            else:
                inputs = Inputs((embedded or self.embedded)(pair, batch), batch, self.device)
                outputs = self.networks[pair[0]](inputs).values
            # In float32 the sigmoid would turn large outputs into ties.
            total += self.heads.scores(outputs.cpu().double())
        return total.div_(len(self.pairs))

    @cached_property
    def _fused(self) -> dict[tuple[int, int], FusedScorer | None]:
        return {(n, b): FusedScorer.of(self.networks[n], self.banks[b]) for n, b in self.pairs}

    def _batches(self, samples: Samples) -> Iterator[Batch]:
        """Signals, and all that a GPU waits for, are worked out on all threads, a batch each."""
        on_host, share_lists = is_host(self.device), self.networks[0].shares_lists
        # Only PyTorch on a CPU gains by batches that fit in the cache.
        size = _SCORING_BATCH if on_host and not all(self._fused.values()) else _LARGE_SCORING_BATCH
        makers = (
            partial(samples.batch, np.arange(at, min(at + size, len(samples))), None, share_lists)
            for at in range(0, len(samples), size)
        )
        threads = torch.get_num_threads() if samples.by_pair or not on_host else 1
        while coming := list(islice(makers, threads)):
            yield from results_of(coming, threads)
