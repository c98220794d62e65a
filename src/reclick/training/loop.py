"""The one training loop, for every network, loss, bank and schedule."""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np
import torch

from reclick.data import batching
from reclick.data.hiding import Hider
from reclick.data.samples import Batch, Samples
from reclick.embeddings import Bank
from reclick.errors import TrainingError
from reclick.losses import Targets
from reclick.model.parts import Parts
from reclick.networks import Inputs
from reclick.training.progress import Progress
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings

_ROWS_CHECKED = 256


class _Stream(IntEnum):
    """Each use of randomness has its own, so that a pass does not depend on those before it."""

    BANK = 1
    NEGATIVES = 2
    BATCHES = 3


class Trainer:
    """Runs passes. The network and its optimiser live on from each to the next."""

    def __init__(self, parts: Parts, settings: TrainingSettings, progress: Progress) -> None:
        self.parts = parts
        self.settings = settings
        self.progress = progress
        self.network = parts.networks[0]
        self.optimizer = torch.optim.Adam(
            self.network.parameters(), settings.learning_rate, fused=True
        )
        self.hider = Hider.of(parts.pipeline, parts.settings.embeddings.unknown_rate)

    def run(
        self, plan: Pass, samples: Samples, started: Callable[[int], None]
    ) -> tuple[int, float]:
        """Train one pass. Gives its number of rows and its mean loss."""
        seed, bank = self.settings.seed, self.parts.banks[plan.bank]
        key = [plan.epoch, plan.period, plan.bank]
        negatives = self.parts.pipeline.settings.negatives
        draw = key if negatives.redraw else [1, plan.period, 0]
        samples = samples.with_negatives(negatives.count, [seed, _Stream.NEGATIVES, *draw])
        started(len(samples))
        if plan.reset_bank:
            bank.reset([seed, _Stream.BANK, *key])

        random = np.random.default_rng([seed, _Stream.BATCHES, *key])
        batches = self._cut(samples, plan.epoch, random)
        self.network.train()
        total = 0.0
        for step, cut in enumerate(batches):
            batch = self.hider.hide(samples.batch(*cut), random)
            loss = self._step(
                batch, bank, plan.epoch, self.settings.rate_factor(step / len(batches))
            )
            if not math.isfinite(loss):
                raise self.diverged(
                    f"The loss became {loss} in step {step + 1} of epoch {plan.epoch}"
                )
            total += loss * batch.size
            self.progress.rows_trained(batch.size)
        bank.settle()
        # The last step can break the weights after the last loss was seen.
        if not np.isfinite(self.parts.raw_scores(samples.head(_ROWS_CHECKED))).all():
            raise self.diverged(f"The scores stopped being finite in epoch {plan.epoch}")
        return len(samples), total / len(samples)

    def _cut(self, samples: Samples, epoch: int, random: np.random.Generator) -> list[batching.Cut]:
        size, loss = self.settings.batch_size_for(len(samples)), self.parts.loss
        if loss.meaning != "ranking" or loss.is_warming_up(epoch) or samples.users is None:
            return batching.by_rows(len(samples), size, random)
        return batching.by_users(samples.users, samples.positive, size, random)

    def _step(self, batch: Batch, bank: Bank, epoch: int, rate_factor: float) -> float:
        lookups, device = self.network.lookups, self.parts.device
        embeddings = {name: e.requires_grad_() for name, e in bank.lookup(lookups, batch).items()}
        output = self.network(Inputs(embeddings, batch, device))
        loss = self.parts.loss(output.values, Targets.of(batch, epoch, device))
        self.optimizer.zero_grad()
        sum(output.auxiliary_losses.values(), loss).backward()
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.learning_rate * rate_factor
        self.optimizer.step()
        if l2 := bank.settings.l2:
            for each in embeddings.values():
                if each.grad is not None:
                    each.grad = each.grad.add(each.detach(), alpha=2 * l2 / batch.size)
        bank.step(lookups, batch, {name: e.grad for name, e in embeddings.items()})
        return loss.item()

    def diverged(self, symptom: str) -> TrainingError:
        """The encoder bounds every input, which leaves the settings as the likely cause."""
        embeddings = self.parts.settings.embeddings
        usual = embeddings.model_copy(update={"learning_rate": None}).rate
        suspects = {
            "learning_rate": (self.settings.learning_rate, TrainingSettings().learning_rate),
            "embeddings.learning_rate": (embeddings.rate, usual),
            "embeddings.init_scale": (embeddings.init_scale, type(embeddings)().init_scale),
        }
        name = max(suspects, key=lambda name: suspects[name][0] / suspects[name][1])
        value, default = suspects[name]
        return TrainingError(
            f"{symptom}, so training stopped. The likely cause is that {name} is too high at "
            f"{value:g}. Try --set {name}={min(default, value / 10):g}."
        )
