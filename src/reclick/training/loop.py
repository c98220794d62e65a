"""The one training loop, for every network, loss, bank and schedule."""

from collections.abc import Iterator
from enum import IntEnum
from functools import partial

import numpy as np

from reclick.data import Feed, IdDropout, Samples
from reclick.embeddings import Bank
from reclick.errors import TrainingError
from reclick.model.parts import Parts
from reclick.ranks.shares import Share, SharedFeed
from reclick.training.optimizer import Adam
from reclick.training.replicas import ReplicatedAdam
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.step import seed_pytorch, take_step
from reclick.training.tally import Tally


class _Stream(IntEnum):
    """Each use of randomness is seeded apart, down to the step, so a run can resume anywhere."""

    BANK = 1
    NEGATIVES = 2
    BATCHES = 3
    STEP = 4


class Trainer:
    """Runs passes on `parts`. The network and its optimiser live on from each to the next."""

    def __init__(self, parts: Parts, settings: TrainingSettings) -> None:
        self.parts = parts
        self.settings = settings

    def feed(self, plan: Pass, samples: Samples) -> Feed:
        """The batches of a pass over `samples`, with negatives if they are events."""
        negatives, loss = self.parts.pipeline.settings.negatives, self.parts.loss
        seed, draw = self.settings.seed, plan.epoch if negatives.redraw else 0
        rows = len(samples) * (1 if samples.sampler is None else 1 + negatives.count)
        ranks = self.parts.ranks
        return (partial(SharedFeed, ranks=ranks) if ranks.is_job else Feed)(
            samples,
            negatives=negatives.count,
            batch_size=self.settings.batch_size_for(rows),
            by_users=loss.meaning == "ranking" and not loss.is_warming_up(plan.epoch),
            negatives_seed=[seed, _Stream.NEGATIVES, plan.period, draw],
            order_seed=[seed, _Stream.BATCHES, plan.epoch],
            share_lists=self.parts.networks[0].pools_every_list,
        )

    def start(self, plan: Pass, feed: Feed) -> bool:
        """Reset what `plan` says. Gives whether the bank was drawn anew."""
        parts, seed = self.parts, self.settings.seed
        bank = self._bank(plan)
        is_new = not bank.pass_rows
        if is_new:
            bank.pass_rows = feed.rows
            bank.reset([seed, _Stream.BANK, plan.epoch])
        elif plan.bank_start in ("fresh", "same"):
            draw = plan.epoch if plan.bank_start == "fresh" else 1
            bank.reset([seed, _Stream.BANK, draw], self.settings.reset)
        bank.mute()
        if plan.network_start != "kept":
            parts.redraw_network(seed if plan.network_start == "same" else seed + plan.epoch)
        return is_new or plan.bank_start in ("fresh", "same")

    def tally(self, plan: Pass, total: float = 0.0) -> Tally:
        def error(loss: float, step: int) -> TrainingError:
            symptom = f"The loss became {loss} in step {step + 1} of epoch {plan.epoch}"
            return diverged(self.parts, self.settings, symptom)

        return Tally(total, error)

    def steps(
        self, plan: Pass, feed: Feed, first: int = 0, tally: Tally | None = None
    ) -> Iterator[int]:
        """Train a started pass from step `first` on, giving each step's rows."""
        parts, settings, ranks = self.parts, self.settings, self.parts.ranks
        bank, tally = self._bank(plan), tally or self.tally(plan)
        bank.rate_factor, bank.batch_rows = plan.rate, feed.rows / feed.steps
        hider = IdDropout.of(parts.pipeline, parts.settings.embeddings.unknown_rate)
        network, moments = parts.networks[parts.pairs[0][0]], parts.moments[parts.pairs[0][0]]
        replica = ReplicatedAdam(network, moments, ranks) if ranks.is_job else None
        optimizer = replica or Adam(network, moments)
        for step, batch in enumerate(feed.batches(first), start=first):
            seed = [settings.seed, _Stream.STEP, plan.epoch, step, *ranks.seed]
            random = np.random.default_rng(seed)
            seed_pytorch(int(random.integers(2**62)), parts.device)
            rate = settings.learning_rate * plan.rate * settings.rate_factor(step / feed.steps)
            optimizer.rate, rows = rate, batch.size
            if replica and isinstance(batch, Share):
                replica.share, rows = batch.share, batch.whole
            loss = take_step(parts, plan, hider.hide(batch, random), network, optimizer)
            tally.add(step, rows, ranks.add_up(loss * replica.share) if replica else loss)
            yield rows
        tally.read()
        # Machines of different makes may round a step differently.
        ranks.copy_from_first(parts.dense_tensors().values())
        if plan.frozen != "bank":
            parts.bank(plan.bank, to_change=True).settle()

    def _bank(self, plan: Pass) -> Bank:
        parts = self.parts
        parts.pairs = [parts.pair_of(plan.bank)]
        bank = parts.bank(plan.bank, to_change=True)
        bank.settings = parts.settings.embeddings
        if bank.settings.batch_l2 or self.settings.reset.noise == "counts":
            bank.counts = {
                name: np.append(1, each.frame["count"].to_numpy()).clip(1).astype(np.float32)
                for name, each in parts.pipeline.encoder.vocabularies.items()
                if each.frame.height + 1 == each.size
            }
        return bank


def diverged(parts: Parts, settings: TrainingSettings, symptom: str) -> TrainingError:
    """The encoder bounds every input, which leaves the settings as the likely cause."""
    embeddings = parts.settings.embeddings
    usual = embeddings.model_copy(update={"learning_rate": None}).rate
    suspects = {
        "learning_rate": (settings.learning_rate, TrainingSettings().learning_rate),
        "embeddings.learning_rate": (embeddings.rate, usual),
        "embeddings.init_scale": (embeddings.init_scale, type(embeddings)().init_scale),
    }
    name = max(suspects, key=lambda name: suspects[name][0] / suspects[name][1])
    value, default = suspects[name]
    return TrainingError(
        f"{symptom}, so training stopped. The likely cause is that {name} is too high at "
        f"{value:g}. Try --set {name}={min(default, value / 10):g}."
    )
