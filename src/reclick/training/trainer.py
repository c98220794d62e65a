"""The one training loop, for every network, loss, bank and schedule."""

from collections.abc import Iterator
from enum import IntEnum
from functools import partial

import numpy as np

from reclick.data import Feed, IdDropout, Samples
from reclick.embeddings import Bank
from reclick.embeddings.transfer import sent_whole
from reclick.errors import TrainingError
from reclick.model.state import TrainingState
from reclick.ranks.shares import Share, SharedFeed
from reclick.training.optimizer import Adam, ReplicatedAdam
from reclick.training.schedules.passes import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.step import seed_pytorch, take_step
from reclick.training.tally import Tally


class _Stream(IntEnum):
    """Each use of randomness has its own seed for each step, so a run can resume anywhere."""

    BANK = 1
    NEGATIVES = 2
    BATCHES = 3
    STEP = 4


class Trainer:
    """Runs passes on `state`. The network and its optimiser live on from each to the next."""

    def __init__(self, state: TrainingState, settings: TrainingSettings) -> None:
        self.state = state
        self.settings = settings

    def feed(self, plan: Pass, samples: Samples) -> Feed:
        """The batches of a pass over `samples`, with negatives if they are events."""
        negatives, loss = self.state.pipeline.settings.negatives, self.state.loss
        seed, draw = self.settings.seed, plan.epoch if negatives.redraw else 0
        rows = len(samples) * (1 if samples.sampler is None else 1 + negatives.count)
        ranks = self.state.ranks
        return (partial(SharedFeed, ranks=ranks) if ranks.is_job else Feed)(
            self.state.pipeline.as_read(samples),
            negatives=negatives.count,
            batch_size=self.settings.batch_size_for(rows),
            by_users=loss.meaning == "ranking" and not loss.is_warming_up(plan.epoch),
            negatives_seed=[seed, _Stream.NEGATIVES, plan.period, draw],
            order_seed=[seed, _Stream.BATCHES, plan.epoch],
            share_lists=self.state.networks[0].pools_every_list,
        )

    def start(self, plan: Pass, feed: Feed) -> bool:
        """Reset what `plan` says. Gives whether the bank was drawn anew."""
        state, seed = self.state, self.settings.seed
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
            state.redraw_network(seed if plan.network_start == "same" else seed + plan.epoch)
        return is_new or plan.bank_start in ("fresh", "same")

    def tally(self, plan: Pass, total: float = 0.0) -> Tally:
        symptom = "The loss became {} in step {} of epoch {}".format
        return Tally(total, lambda loss, step: self.diverged(symptom(loss, step + 1, plan.epoch)))

    def steps(
        self, plan: Pass, feed: Feed, first: int = 0, tally: Tally | None = None
    ) -> Iterator[int]:
        """Train a started pass from step `first` on, giving each step's rows."""
        state, settings, ranks = self.state, self.settings, self.state.ranks
        bank, tally = self._bank(plan), tally or self.tally(plan)
        bank.rate_factor, bank.batch_rows = plan.rate, feed.rows / feed.steps
        id_dropout = IdDropout.of(state.pipeline, state.settings.embeddings.unknown_rate)
        network, moments = state.networks[state.pairs[0][0]], state.moments[state.pairs[0][0]]
        replica = ReplicatedAdam(network, moments, ranks) if ranks.is_job else None
        optimizer = replica or Adam(network, moments)
        for step, batch in enumerate(feed.batches(first), start=first):
            seed = [settings.seed, _Stream.STEP, plan.epoch, step, *ranks.seed]
            random = np.random.default_rng(seed)
            seed_pytorch(int(random.integers(2**62)), state.device)
            rate = settings.learning_rate * plan.rate * settings.rate_factor(step / feed.steps)
            optimizer.rate, rows = rate, batch.size
            if replica and isinstance(batch, Share):
                replica.share, rows = batch.share, batch.whole
            batch = id_dropout.hide(batch, random)
            with sent_whole(batch, state.device):
                loss = take_step(state, plan, batch, network, optimizer)
            tally.add(step, rows, ranks.add_up(loss * replica.share) if replica else loss)
            yield rows
        tally.read()
        # Machines of different makes may round a step differently.
        ranks.copy_from_first(state.dense_tensors().values())
        if plan.frozen != "bank":
            state.bank(plan.bank, to_change=True).settle()

    def _bank(self, plan: Pass) -> Bank:
        state = self.state
        state.pairs = [state.pair_of(plan.bank)]
        bank = state.bank(plan.bank, to_change=True)
        bank.settings = state.settings.embeddings
        if bank.settings.batch_l2 or self.settings.reset.noise == "counts":
            bank.counts = {
                name: np.append(1, each.frame["count"].to_numpy()).clip(1).astype(np.float32)
                for name, each in state.pipeline.encoder.vocabularies.items()
                if each.frame.height + 1 == each.size
            }
        return bank

    def diverged(self, symptom: str) -> TrainingError:
        """The encoder bounds every input, which leaves the settings as the likely cause."""
        embeddings = self.state.settings.embeddings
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
