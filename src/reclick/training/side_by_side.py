"""Training the passes that a search expects to need, on spare cores, before it asks for them.

A compiled pass gives the same weights on any number of threads, so this changes only the time.
"""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import torch

from reclick.data import TRAIN, Feed
from reclick.kernels.crew import Crew
from reclick.model.state import Snapshot, TrainingState
from reclick.training.schedules.auto import Search
from reclick.training.schedules.passes import Pass
from reclick.training.stages import Stage
from reclick.training.trainer import Trained, Trainer

_MOST_PRODUCTS_A_THREAD = 1 << 25
"""Multiplications in a step's forward pass. Threads share a larger step well."""
_MOST_ROWS = 2_000_000
"""Of a pass. The draws of a longer one are seldom kept, so each trial would hold its own."""
_MOST_BYTES_OF_A_BANK, _MOST_AT_ONCE = 1 << 27, 4
"""Each pass that is under way has a bank of its own."""
_SECONDS_BETWEEN_LOOKS = 0.2


class Ended(NamedTuple):
    trained: Trained
    weights: Snapshot


@dataclass(eq=False)
class Ahead:
    """A pass that is trained ahead."""

    plan: Pass
    end: Future[Ended | None] = field(default_factory=Future)
    """None if it was given up."""
    is_wanted: bool = True
    rows_done: int = 0

    def is_for(self, plan: Pass) -> bool:
        return (self.plan.trial, self.plan.epoch) == (plan.trial, plan.epoch)

    def give_up(self) -> None:
        self.is_wanted = False
        self.end.cancel()


class SideBySide:
    """It does nothing until it is told to `begin`, and then only for the `search` of a stage."""

    def __init__(self, state: TrainingState, stage: Stage, search: Search | None) -> None:
        self._stated, self._stage, self._search = (state.settings, state.loss), stage, search
        self._expected: list[Ahead] = []
        self._crew: Crew | None = None

    def begin(self, trainer: Trainer, plan: Pass, feed: Feed, seconds: float) -> bool:
        """Whether it does so now. The steps of `plan` have left kernels and signals ready."""
        if self._crew or not (self._search and self._search.expected[1:]):
            return False
        if not _pays(trainer, plan, feed, seconds):
            self._search = None
            return False
        settings, loss = self._stated
        self._blank = replace(trainer.state.twin(), settings=settings, loss=loss)
        self._settings = trainer.settings
        # Two threads must not each make it.
        self._blank.banks.scratch.folder()
        self._crew = Crew(torch.get_num_threads(), _MOST_AT_ONCE)
        return True

    def expect(self, now: Pass, snapshots: Mapping[int, Snapshot]) -> Ahead | None:
        """Follow what the search expects at the pass `now`. Gives that pass, if it has begun."""
        if not (self._crew and self._search):
            return None
        before, self._expected = self._expected, []
        own = next((each for each in before if each.is_for(now)), None)
        if own and own.end.cancel():
            own = None
        for course in self._search.expected:
            known = [each for plan in course for each in before if each.is_for(plan)]
            if known and not known[0].end.cancelled():
                self._expected += known
            elif course[0].trial != now.trial and (start := snapshots.get(course[0].after or 0)):
                self._expected += (passes := list(map(Ahead, course)))
                self._crew.queue(partial(self._train_course, passes, start))
        for each in before:
            if each is not own and each not in self._expected:
                each.give_up()
        return own

    def wait_for(self, ahead: Ahead, told: int, look: Callable[[int], None]) -> Ended | None:
        """Every so often, `look` gets the rows trained beyond those `told`. It may raise."""
        assert self._crew is not None
        try:
            with nullcontext() if ahead.end.done() else self._crew.resting():
                while True:
                    is_over = wait([ahead.end], _SECONDS_BETWEEN_LOOKS).done
                    look(more := max(ahead.rows_done - told, 0))
                    told += more
                    if is_over:
                        return ahead.end.result()
        finally:
            ahead.give_up()

    def close(self) -> None:
        for each in self._expected:
            each.give_up()
        if self._crew:
            self._crew.close()

    def _train_course(self, passes: list[Ahead], start: Snapshot) -> None:
        for each in passes:
            if not each.end.set_running_or_notify_cancel():
                return
            try:
                ended = self._train(each, start)
            except BaseException as failure:
                each.end.set_exception(failure)
                return
            each.end.set_result(ended)
            if ended is None:
                return
            start = ended.weights

    def _train(self, ahead: Ahead, start: Snapshot) -> Ended | None:
        state, plan = self._blank.twin(), ahead.plan
        state.restore(start)
        with self._stage.set_for(plan, state):
            trainer, began = Trainer(state, self._settings), time.perf_counter()
            feed = trainer.feed(plan, self._stage.samples[TRAIN])
            fresh, tally = trainer.start(plan, feed), trainer.tally(plan)
            if not trainer.is_fused(plan, feed):
                return None
            for taken in trainer.steps(plan, feed, 0, tally):
                if not ahead.is_wanted:
                    return None
                ahead.rows_done += taken.rows
            trained = Trained(fresh, ahead.rows_done, tally.read(), time.perf_counter() - began)
            return Ended(trained, state.snapshot())


def _pays(trainer: Trainer, plan: Pass, feed: Feed, seconds: float) -> bool:
    threads, settings = torch.get_num_threads(), trainer.settings
    weights = sum(each.numel() for each in trainer.state.networks[0].parameters())
    return (
        threads > 1
        and weights * feed.rows / feed.steps <= _MOST_PRODUCTS_A_THREAD * threads
        and feed.rows <= _MOST_ROWS
        # A pass that is trained ahead has no checkpoint within it, and may get only one thread.
        and seconds * threads < settings.checkpoint_seconds
        # Trials that the time will not reach would slow down those that it does.
        and settings.max_minutes is None
        # Autograd's steps would only queue for Python's lock.
        and trainer.is_fused(plan, feed)
        and sum(each.nbytes for each in trainer.state.bank(plan.bank).state_dict().values())
        <= _MOST_BYTES_OF_A_BANK
    )
