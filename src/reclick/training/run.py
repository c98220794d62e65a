"""A whole run: its stages and passes, validation, early stopping and checkpoints."""

import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any, Literal

import numpy as np
import torch

from reclick.data import TEST, TRAIN, VALID, Samples
from reclick.model.parts import Parts
from reclick.training.calibrating import with_negatives_restored
from reclick.training.checkpoints import Checkpoints, Position, RunState
from reclick.training.loop import Trainer, diverged
from reclick.training.measuring import Measured, Scores, measured, merit_of, noise_between
from reclick.training.progress import PassResult, Progress
from reclick.training.refitting import replay
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Preview, Stage
from reclick.training.stopping import Results

_ROWS_CHECKED = 256


@dataclass(frozen=True)
class Outcome:
    passes: list[PassResult]
    plans: list[Pass]
    kept: PassResult
    """The pass that was chosen, or the best of an ensemble."""
    members: list[int]
    """The numbers of the passes whose models score."""
    periods: list[dict[str, Any]]
    held_out: dict[int, Measured]


@dataclass
class Run:
    parts: Parts
    settings: TrainingSettings
    stages: Iterable[Stage]
    results: Results
    """What the stages' schedules read."""
    planned: int | None
    """The number of passes, if that is fixed."""
    keep: Literal["best", "last", "banks"]
    """What is returned: passes by merit or by lateness, or the banks that were trained last."""
    recalibrate: bool
    refit: Callable[[list[Pass]], Stage] | None = None
    """Makes the stage in which the chosen passes run again."""
    progress: Progress = field(default_factory=Progress)
    checkpoints: Checkpoints | None = None
    state: RunState = field(default_factory=RunState)
    _plans: list[Pass] = field(default_factory=list)
    _began: float = 0.0

    def resume(self) -> None:
        if self.checkpoints and (found := self.checkpoints.load()):
            self.state, now = found
            self.parts.restore(now)
            self.progress.resumed(len(self.state.results), self.state.position.step)

    def finish(self) -> Outcome:
        """Train `parts` in place. The passes that `state` has are skipped."""
        parts, state = self.parts, self.state
        gpus = [parts.device] if parts.device.type == "cuda" else []
        signals = self.checkpoints.catching_signals() if self.checkpoints else nullcontext()
        self._began = time.perf_counter() - state.position.elapsed
        # The caller's random state and gradient mode stay as they were.
        with torch.random.fork_rng(gpus), torch.enable_grad(), signals:
            for stage in self.stages:
                self._run_stage(stage)
            kept, members, valid = self._conclude(stage)
            calibration = parts.calibration
            if self.refit is not None:
                passes, members = replay(self._plans, state.results, members)
                self._run_stage(stage := self.refit(passes))
        if self.keep != "banks":
            state.keeper.hand_over(parts, members, last=len(state.results))
        parts.calibration = calibration
        for _, bank in parts.pairs:
            parts.bank(bank)
        found = {VALID: valid, TEST: self._measure(stage, TEST)}
        held_out = {part: each for part, each in found.items() if each is not None}
        return Outcome(state.results, self._plans, kept, members, state.periods, held_out)

    def _run_stage(self, stage: Stage) -> None:
        parts, state, stated = self.parts, self.state, self.parts.settings
        scored = [period["period"] for period in state.periods]
        if stage.preview and stage.pipeline.encoder.period not in scored:
            self._score_period(stage.preview)
        parts.pipeline, ran = stage.pipeline, len(state.results)
        for plan in stage.passes:
            self._plans.append(plan)
            if len(self._plans) > len(state.results):
                embeddings = stated.embeddings.model_copy(update=plan.remedies)
                parts.settings = stated.model_copy(update={"embeddings": embeddings})
                self._run_pass(plan, stage)
                parts.settings = stated
            self.results.passes.append(state.results[len(self._plans) - 1])
        if self.keep == "banks" and len(self._plans) >= ran:
            parts.pairs = [parts.pair_of(each.bank - 1) for each in self._last_of_each_bank()]

    def _conclude(self, stage: Stage) -> tuple[PassResult, list[int], Measured | None]:
        """The pass that was chosen, all the members, and how they do together. It calibrates."""
        keeper = self.state.keeper
        if self.keep == "banks":
            members = self._last_of_each_bank()
        else:
            members = [self.results.passes[number - 1] for number in keeper.members]
        kept = self.results.best(members) if self.keep == "best" else members[-1]
        numbers, raw = [member.number for member in members], None
        if keeper.scores.keys() == set(numbers):
            raw = np.stack([keeper.scores[number] for number in numbers]).mean(axis=0)
        return kept, numbers, self._measure(stage, VALID, raw)

    def _last_of_each_bank(self) -> list[PassResult]:
        last = sorted({r.bank: r for r in self.results.passes}.values(), key=lambda r: r.number)
        return last[-self.settings.ensemble :]

    def _run_pass(self, plan: Pass, stage: Stage) -> None:
        state, parts, events = self.state, self.parts, stage.samples[TRAIN]
        trainer = Trainer(parts, self.settings)
        number, at = len(state.results) + 1, state.position
        if not at.step:
            state.keeper.set_up(parts, plan, number - 1, keep_untrained=self.refit is not None)
        began = time.perf_counter() - at.seconds
        feed = trainer.feed(plan, events)
        fresh = at.fresh if at.step else trainer.start(plan, feed)
        self.progress.stage_started(parts, stage.samples)
        self.progress.pass_started(number, self.planned, feed.rows - at.rows)
        step, rows, tally = at.step, at.rows, trainer.tally(plan, at.loss)
        for size in trainer.steps(plan, feed, at.step, tally):
            step, rows = step + 1, rows + size
            self.progress.rows_trained(size)
            if self.checkpoints and self.checkpoints.is_due():
                now = time.perf_counter()
                state.position = Position(
                    step=step, rows=rows, loss=tally.read(), fresh=fresh,
                    seconds=now - began, elapsed=now - self._began,
                )  # fmt: skip
                self.checkpoints.save(state, parts.snapshot())
        seconds = time.perf_counter() - began
        # The last step can break the weights after the last loss was seen.
        if not np.isfinite(parts.raw_scores(events.head(_ROWS_CHECKED))).all():
            raise diverged(
                parts, self.settings, f"The scores stopped being finite in epoch {plan.epoch}"
            )
        valid = self._measure(stage, VALID)
        result = PassResult(
            number=number,
            epoch=plan.epoch,
            period=plan.period,
            trial=plan.trial and plan.trial.name,
            after=number - 1 if plan.after is None else plan.after,
            rate=plan.rate,
            bank=plan.bank + 1,
            fresh=fresh,
            warm_up=plan.warm_up or parts.loss.is_warming_up(plan.epoch),
            rows=rows,
            seconds=seconds,
            rows_per_second=rows / seconds,
            elapsed=time.perf_counter() - self._began,
            train_loss=tally.read() / rows,
            valid=valid.metrics if valid else None,
        )
        # Schedules read the results, times too, and all ranks must be given the same passes.
        result = parts.ranks.by_first(lambda: result)
        state.results.append(result)
        state.position = Position(elapsed=result.elapsed)
        self._choose_members(result, valid)
        is_best = self.results.best(state.results) is result and self.results.merit(result) > -inf
        self.progress.pass_finished(result, is_best)
        if self.checkpoints:
            self.checkpoints.save(state, parts.snapshot())

    def _choose_members(self, result: PassResult, valid: Measured | None) -> None:
        keeper, size, metric = self.state.keeper, self.settings.ensemble, self.settings.metric
        if result.warm_up or (valid is None and self.refit is not None):
            return
        if valid is not None:
            keeper.scores[result.number] = valid.raw
        if self.keep != "best" or valid is None:
            members = [*keeper.members, result.number][-1 if self.keep == "banks" else -size :]
        elif size == 1:
            members = [result.number] if self._displaces(result, valid) else keeper.members
        else:
            members = keeper.best_together(
                size, partial(merit_of, self.parts, valid.samples, metric)
            )
        keeper.choose(self.parts.ranks.by_first(lambda: members), with_weights=self.keep != "banks")

    def _displaces(self, result: PassResult, valid: Measured) -> bool:
        """Whether it beats the pass that is kept. Of a search's many, some do so by chance."""
        keeper, merit = self.state.keeper, self.results.merit
        if not keeper.members or merit(kept := self.state.results[keeper.members[0] - 1]) == -inf:
            return True
        gain = merit(result) - merit(kept)
        is_open_search = result.trial is not None and self.settings.epochs is None
        if gain <= 0 or not is_open_search or kept.number > 1:
            return gain > 0
        scores = valid.raw, keeper.scores[kept.number]
        return gain > noise_between(self.parts, valid.samples, self.settings.metric, *scores)

    def _measure(self, stage: Stage, part: int, raw: Scores | None = None) -> Measured | None:
        """How the model does on a part, or how the `raw` scores that it gave before do."""
        if part not in stage.samples:
            return None
        parts, samples = self.parts, self._restored(stage.samples[part], stage.samples[TRAIN])
        raw = parts.raw_scores(samples) if raw is None else raw
        if not np.isfinite(raw).all():
            raise diverged(parts, self.settings, "The scores are no longer finite")
        return measured(parts, samples, raw, recalibrate=part == VALID and self.recalibrate)

    def _restored(self, samples: Samples, train: Samples) -> Samples:
        return with_negatives_restored(samples, train, self.settings.calibration.negative_rate)

    def _score_period(self, preview: Preview) -> None:
        pipeline, rows = preview.pipeline, preview.period.rows
        samples = pipeline.held_out_samples(rows)
        samples = self._restored(samples, samples)
        metrics = self.parts.measure(samples, self.parts.scores(samples))
        record = {
            "period": pipeline.encoder.period + 1,
            "name": preview.period.name,
            "positives": int(rows.positive.sum()),
            "metrics": metrics | {"unseen": pipeline.unseen_shares(rows)},
        }
        self.state.periods.append(record)
        self.progress.period_scored(record)
