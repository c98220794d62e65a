"""The one training loop, for every network, loss, bank and schedule."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from enum import IntEnum
from functools import partial
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from reclick import arrays
from reclick.data import Batch, Feed, IdDropout, Samples
from reclick.embeddings import Bank
from reclick.embeddings.transfer import sent_whole
from reclick.errors import TrainingError
from reclick.kernels.threads import results_of, run_all
from reclick.model.state import TrainingState
from reclick.networks import Network
from reclick.ranks.shares import Share, SharedFeed
from reclick.training.fused.stepper import FusedStepper
from reclick.training.graphs.stepper import GraphStepper
from reclick.training.optimizer import Adam, ReplicatedAdam
from reclick.training.schedules.passes import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.step import seed_pytorch, take_step
from reclick.training.tally import Tally

_ROWS_A_ROUND, _FEWEST_ROWS_A_RUN = 65_536, 8192
"""In a round, each thread makes a run of batches. A run cannot stop for a checkpoint."""
_ROWS_A_RUN_FOR_A_GPU, _STEPS_A_RUN_FOR_A_GPU, _THREADS_FOR_A_GPU = 32_768, 32, 8

_Batches = tuple[Batch, NDArray[np.int64]]
"""The rows of some steps, and the bounds between them."""


class _Stream(IntEnum):
    """Each use of randomness has its own seed for each step, so a run can resume anywhere."""

    BANK = 1
    NEGATIVES = 2
    BATCHES = 3
    STEP = 4


class Taken(NamedTuple):
    steps: int
    rows: int


class Trained(NamedTuple):
    """A whole pass, before it is validated."""

    fresh: bool
    rows: int
    loss: float
    """The sum over those rows."""
    seconds: float


class _Walk(NamedTuple):
    """A pass, from its `first` step on. Each step has one of the `seeds`."""

    plan: Pass
    feed: Feed
    first: int
    tally: Tally
    id_dropout: IdDropout
    seeds: NDArray[np.uint64]


class Trainer:
    """Runs passes on `state`. The network and its optimiser live on from each to the next."""

    def __init__(self, state: TrainingState, settings: TrainingSettings) -> None:
        self.state = state
        self.settings = settings

    def feed(self, plan: Pass, samples: Samples) -> Feed:
        """The batches of a pass over `samples`, with negatives if they are events."""
        negatives, loss = self.state.pipeline.settings.negatives, self.state.loss
        seed, draw = self.settings.seed, plan.epoch if negatives.redraw else 0
        if self.state.is_trained:
            # An update or a catch-up has no later epoch to take the events that it leaves out.
            samples = replace(samples, weight_floor=0.0)
        ranks, pipeline = self.state.ranks, self.state.pipeline
        return (partial(SharedFeed, ranks=ranks) if ranks.is_job else Feed)(
            pipeline.as_read(samples),
            negatives=negatives.count,
            batch_size=self.settings.batch_size_for,
            by_users=loss.meaning == "ranking" and not loss.is_warming_up(plan.epoch),
            negatives_seed=[seed, _Stream.NEGATIVES, plan.period, draw],
            order_seed=[seed, _Stream.BATCHES, plan.epoch],
            by_requests=loss.within == "request",
            share_lists=self.state.networks[0].trains_on_shared_lists,
            # A rank would work out the other ranks' rows too.
            widths={} if ranks.is_job or pipeline.muted else pipeline.own_widths,
            run_all=partial(run_all, threads=torch.get_num_threads()),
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

    def is_fused(self, plan: Pass, feed: Feed) -> bool:
        """Whether a started pass takes compiled steps."""
        state = self.state
        network, rows = state.networks[state.pairs[0][0]], round(feed.rows / feed.steps)
        return FusedStepper.fits(state, plan, network, rows)

    def steps(
        self, plan: Pass, feed: Feed, first: int = 0, tally: Tally | None = None
    ) -> Iterator[Taken]:
        """Train a started pass from step `first` on. The state is whole at each yield."""
        state, bank, tally = self.state, self._bank(plan), tally or self.tally(plan)
        bank.rate_factor, bank.batch_rows = plan.rate, feed.rows / feed.steps
        network = state.networks[state.pairs[0][0]]
        id_dropout = IdDropout.of(state.pipeline, state.settings.embeddings.unknown_rate)
        seed = [self.settings.seed, _Stream.STEP, plan.epoch, *state.ranks.seed]
        start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        seeds = arrays.mix(np.add(start, np.arange(feed.steps, dtype=np.uint64)))
        walk = _Walk(plan, feed, first, tally, id_dropout, seeds)
        for taken in self._fastest_steps(walk, network, round(bank.batch_rows)):
            # A checkpoint writes only the banks that have changed since the one before.
            state.bank(plan.bank, to_change=True)
            yield taken
        tally.read()
        # Machines of different makes may round a step differently.
        state.ranks.copy_from_first(state.dense_tensors().values())
        if plan.frozen != "bank":
            state.bank(plan.bank, to_change=True).settle()

    def _fastest_steps(self, walk: _Walk, network: Network[Any], rows: int) -> Iterator[Taken]:
        if stepper := FusedStepper.of(self.state, walk.plan, network, rows):
            yield from self._fused_steps(walk, stepper)
        elif graphs := GraphStepper.of(self.state, walk.plan, network):
            with closing(graphs):
                yield from self._graph_steps(walk, graphs)
        else:
            yield from self._autograd_steps(walk, network)

    def _autograd_steps(self, walk: _Walk, network: Network[Any]) -> Iterator[Taken]:
        state, ranks, moments = (
            self.state,
            self.state.ranks,
            self.state.moments[self.state.pairs[0][0]],
        )
        replica = ReplicatedAdam(network, moments, ranks) if ranks.is_job else None
        optimizer = replica or Adam(network, moments)
        for step, batch in enumerate(walk.feed.batches(walk.first), start=walk.first):
            seed_pytorch(int(walk.seeds[step]), state.device)
            optimizer.rate, rows = self._rate(walk, step), batch.size
            if replica and isinstance(batch, Share):
                replica.share, rows = batch.share, batch.whole
            batch = walk.id_dropout.hide(batch, walk.seeds[step:][:1], np.array([0, batch.size]))
            with sent_whole(batch, state.device):
                loss = take_step(state, walk.plan, batch, network, optimizer)
            walk.tally.add(step, rows, ranks.add_up(loss * replica.share) if replica else loss)
            yield Taken(1, rows)

    def _fused_steps(self, walk: _Walk, stepper: FusedStepper) -> Iterator[Taken]:
        """All threads make batches, and then all train on them, so that none is in the way."""
        feed, step, threads = walk.feed, walk.first, torch.get_num_threads()
        rows = max(min(_ROWS_A_ROUND, feed.rows) // threads, _FEWEST_ROWS_A_RUN)
        rounds = self._rounds(walk, -(-rows * feed.steps // feed.rows), threads)
        for batch, bounds in chain.from_iterable(rounds):
            steps, sizes = range(step, step + len(bounds) - 1), np.diff(bounds).tolist()
            losses = stepper.take(batch, bounds, [self._rate(walk, each) for each in steps])
            for each in zip(steps, sizes, losses.tolist(), strict=True):
                walk.tally.add_read(*each)
            step = steps.stop
            yield Taken(len(steps), batch.size)

    def _graph_steps(self, walk: _Walk, stepper: GraphStepper) -> Iterator[Taken]:
        """The GPU takes one round of steps while the host's threads make the next."""
        feed, step = walk.feed, walk.first
        length = min(_ROWS_A_RUN_FOR_A_GPU * feed.steps // feed.rows, _STEPS_A_RUN_FOR_A_GPU)
        threads = min(torch.get_num_threads(), _THREADS_FOR_A_GPU)
        for runs in self._rounds(walk, length, threads):
            sizes = [size for _, bounds in runs for size in np.diff(bounds).tolist()]
            steps = range(step, step + len(sizes))
            packed = stepper.packed(runs, [self._rate(walk, each) for each in steps], threads)
            walk.tally.read()
            seeds = walk.seeds[step : steps.stop].tolist()
            walk.tally.add_queued(step, sizes, stepper.take(*packed, sizes, seeds))
            step = steps.stop
            yield Taken(len(steps), sum(sizes))

    def _rounds(self, walk: _Walk, length: int, threads: int) -> Iterator[list[_Batches]]:
        """A run of so many steps from each thread at a time, with their IDs hidden."""
        if not self.settings.checkpoint_seconds:
            length = threads = 1
        length = max(length, 1)

        def made(first: int, make: Callable[[], _Batches]) -> _Batches:
            batch, bounds = make()
            seeds = walk.seeds[first : first + len(bounds) - 1]
            return walk.id_dropout.hide(batch, seeds, bounds), bounds

        runs = zip(count(walk.first, length), walk.feed.runs(walk.first, length), strict=False)
        while coming := [partial(made, *each) for each in islice(runs, threads)]:
            yield results_of(coming, threads)

    def _rate(self, walk: _Walk, step: int) -> float:
        settings = self.settings
        return (
            settings.learning_rate * walk.plan.rate * settings.rate_factor(step / walk.feed.steps)
        )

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
