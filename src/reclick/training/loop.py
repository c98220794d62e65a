"""The one training loop, for every network, loss, bank and schedule."""

import math
from collections.abc import Iterator
from enum import IntEnum

import numpy as np
import torch

from reclick.data.feed import Feed
from reclick.data.hiding import Hider
from reclick.data.samples import Batch, Samples
from reclick.embeddings import Bank
from reclick.errors import TrainingError
from reclick.losses import Targets
from reclick.model.parts import Parts
from reclick.networks import Inputs
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings


class _Stream(IntEnum):
    """Each use of randomness is seeded apart, down to the step, so a run can resume anywhere."""

    BANK = 1
    NEGATIVES = 2
    BATCHES = 3
    STEP = 4


class Trainer:
    """Runs passes. The network and its optimiser live on from each to the next."""

    def __init__(self, parts: Parts, settings: TrainingSettings) -> None:
        self.parts = parts
        self.settings = settings
        self.network = parts.networks[0]
        self.optimizer = torch.optim.Adam(
            self.network.parameters(), settings.learning_rate, fused=True
        )
        # Adam works in the model's own tensors, so saving the model saves its state.
        for name, weights in self.network.named_parameters():
            keys = ("step", "exp_avg", "exp_avg_sq")
            self.optimizer.state[weights] = {key: parts.moments[0][f"{name}/{key}"] for key in keys}

    def feed(self, plan: Pass, samples: Samples) -> Feed:
        """The batches of a pass over `samples`, with negatives if they are events."""
        negatives, loss = self.parts.pipeline.settings.negatives, self.parts.loss
        seed, draw = self.settings.seed, plan.epoch if negatives.redraw else 0
        rows = len(samples) * (1 if samples.sampler is None else 1 + negatives.count)
        return Feed(
            samples,
            negatives=negatives.count,
            batch_size=self.settings.batch_size_for(rows),
            by_users=loss.meaning == "ranking" and not loss.is_warming_up(plan.epoch),
            negatives_seed=[seed, _Stream.NEGATIVES, plan.period, draw],
            order_seed=[seed, _Stream.BATCHES, plan.epoch],
        )

    def is_fresh(self, plan: Pass) -> bool:
        return plan.reset_bank or not self.parts.bank(plan.bank).steps

    def steps(self, plan: Pass, feed: Feed, first: int = 0) -> Iterator[tuple[int, float]]:
        """Train a pass from step `first` on, giving each step's number of rows and its loss."""
        parts, seed = self.parts, self.settings.seed
        parts.pairs = [(0, plan.bank)]
        if first == 0 and self.is_fresh(plan):
            parts.bank(plan.bank, to_change=True).reset([seed, _Stream.BANK, plan.epoch])
        hider = Hider.of(parts.pipeline, parts.settings.embeddings.unknown_rate)
        for step, batch in enumerate(feed.batches(first), start=first):
            self.network.train()
            random = np.random.default_rng([seed, _Stream.STEP, plan.epoch, step])
            self._seed_pytorch(int(random.integers(2**62)))
            batch = hider.hide(batch, random)
            rate = self.settings.learning_rate * self.settings.rate_factor(step / feed.steps)
            loss = self._step(batch, parts.bank(plan.bank, to_change=True), plan.epoch, rate)
            if not math.isfinite(loss):
                raise self.diverged(
                    f"The loss became {loss} in step {step + 1} of epoch {plan.epoch}"
                )
            yield batch.size, loss
        parts.bank(plan.bank, to_change=True).settle()

    def _seed_pytorch(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.parts.device.type == "cuda":
            with torch.cuda.device(self.parts.device):
                torch.cuda.manual_seed(seed)

    def _step(self, batch: Batch, bank: Bank, epoch: int, rate: float) -> float:
        lookups, device = self.network.lookups, self.parts.device
        embeddings = {name: e.requires_grad_() for name, e in bank.lookup(lookups, batch).items()}
        output = self.network(Inputs(embeddings, batch, device))
        loss = self.parts.loss(output.values, Targets.of(batch, epoch, device))
        self.optimizer.zero_grad()
        sum(output.auxiliary_losses.values(), loss).backward()
        for group in self.optimizer.param_groups:
            group["lr"] = rate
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
