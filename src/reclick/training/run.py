"""A whole run: its stages and passes, validation, early stopping and checkpoints."""

import time
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from reclick.data.samples import Samples
from reclick.data.split import TEST, TRAIN, VALID
from reclick.metrics import Metrics
from reclick.model.parts import Parts
from reclick.model.settings import ModelSettings
from reclick.training.calibrating import with_negatives_restored
from reclick.training.checkpoints import Checkpoints, Position, RunState
from reclick.training.loop import Trainer
from reclick.training.progress import PassResult, Progress
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Preview, Stage
from reclick.training.stopping import Results, merit

Scores = NDArray[np.float64]

_ROWS_CHECKED = 256


@dataclass(frozen=True)
class Outcome:
    passes: list[PassResult]
    plans: list[Pass]
    kept: PassResult
    """The pass that is returned, or the best of an ensemble."""
    members: list[int]
    """The numbers of the passes whose models score."""
    periods: list[dict[str, Any]]
    valid: Metrics | None
    test: Metrics | None


@dataclass
class Run:
    parts: Parts
    settings: TrainingSettings
    stages: Iterable[Stage]
    results: Results
    """What the stages' schedules read."""
    planned: int | None
    """The number of passes, if that is fixed."""
    keep: Literal["best", "last", "banks"] | Collection[int]
    """What is returned: passes by merit, by lateness or by number, or the banks trained last."""
    recalibrate: bool
    progress: Progress = field(default_factory=Progress)
    checkpoints: Checkpoints | None = None
    state: RunState = field(default_factory=RunState)

    def resume(self) -> None:
        if self.checkpoints and (found := self.checkpoints.load()):
            self.state, now = found
            self.parts.restore(now)
            self.progress.resumed(len(self.state.results), self.state.position.step)

    def finish(self) -> Outcome:
        """Train `parts` in place. The passes that `state` has are skipped."""
        parts, state, stated = self.parts, self.state, self.parts.settings
        trainer, plans = Trainer(parts, self.settings), []
        gpus = [parts.device] if parts.device.type == "cuda" else []
        signals = self.checkpoints.catching_signals() if self.checkpoints else nullcontext()
        began = time.perf_counter() - state.position.elapsed
        # The caller's random state and gradient mode stay as they were.
        with torch.random.fork_rng(gpus), torch.enable_grad(), signals:
            for stage in self.stages:
                scored = [period["period"] for period in state.periods]
                if stage.preview and stage.pipeline.encoder.period not in scored:
                    self._score_period(stage.preview)
                parts.pipeline = stage.pipeline
                for plan in stage.passes:
                    plans.append(plan)
                    if len(plans) > len(state.results):
                        parts.settings = _with_remedies(stated, plan)
                        self._run_pass(trainer, plan, stage, began)
                    self.results.passes.append(state.results[len(plans) - 1])
                if self.keep == "banks":
                    parts.pairs = [parts.pair_of(r.bank - 1) for r in self._last_of_each_bank()]
        kept, members = self._hand_over()
        parts.settings = _with_remedies(stated, plans[kept.number - 1])
        valid = kept.valid if len(members) == 1 else self._measure(trainer, stage, VALID)[0]
        test = self._measure(trainer, stage, TEST)[0]
        return Outcome(state.results, plans, kept, members, state.periods, valid, test)

    def _hand_over(self) -> tuple[PassResult, list[int]]:
        keeper, members = self.state.keeper, self._last_of_each_bank()
        if self.keep != "banks":
            keeper.hand_over(self.parts, len(self.results))
            members = [self.results.passes[number - 1] for number in keeper.members]
        for _, bank in self.parts.pairs:
            self.parts.bank(bank)
        kept = self.results.best(members) if self.keep == "best" else members[-1]
        return kept, [member.number for member in members]

    def _last_of_each_bank(self) -> list[PassResult]:
        last = sorted({r.bank: r for r in self.results.passes}.values(), key=lambda r: r.number)
        return last[-self.settings.ensemble :]

    def _run_pass(self, trainer: Trainer, plan: Pass, stage: Stage, run_began: float) -> None:
        state, parts, events = self.state, self.parts, stage.samples[TRAIN]
        number, at = len(state.results) + 1, state.position
        if not at.step:
            state.keeper.set_up(parts, plan, number - 1)
        began = time.perf_counter() - at.seconds
        feed = trainer.feed(plan, events)
        fresh = at.fresh if at.step else trainer.start(plan, feed)
        self.progress.stage_started(parts, stage.samples)
        self.progress.pass_started(number, self.planned, feed.rows - at.rows)
        step, rows, total = at.step, at.rows, at.loss
        for size, loss in trainer.steps(plan, feed, at.step):
            step, rows, total = step + 1, rows + size, total + size * loss
            self.progress.rows_trained(size)
            if self.checkpoints and self.checkpoints.is_due():
                now = time.perf_counter()
                state.position = Position(
                    step=step, rows=rows, loss=total, fresh=fresh,
                    seconds=now - began, elapsed=now - run_began,
                )  # fmt: skip
                self.checkpoints.save(state, parts.snapshot())
        seconds = time.perf_counter() - began
        # The last step can break the weights after the last loss was seen.
        if not np.isfinite(parts.raw_scores(events.head(_ROWS_CHECKED))).all():
            raise trainer.diverged(f"The scores stopped being finite in epoch {plan.epoch}")
        valid, raw = self._measure(trainer, stage, VALID)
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
            elapsed=time.perf_counter() - run_began,
            train_loss=total / rows,
            valid=valid,
        )
        state.results.append(result)
        state.position = Position(elapsed=result.elapsed)
        self._choose_members(result, raw, stage)
        is_best = self.results.best(state.results) is result and self.results.merit(result) > -inf
        self.progress.pass_finished(result, is_best)
        if self.checkpoints:
            self.checkpoints.save(state, parts.snapshot())

    def _choose_members(self, result: PassResult, raw: Scores | None, stage: Stage) -> None:
        keeper, size, metric = self.state.keeper, self.settings.ensemble, self.settings.metric
        if self.keep == "banks" or result.warm_up:
            return
        if not isinstance(self.keep, str):
            keeper.members = [number for number in self.keep if number <= result.number]
        elif self.keep == "last" or raw is None:
            keeper.members = [*keeper.members, result.number][-size:]
        elif size == 1:
            keeper.members = [self.results.best(self.state.results).number]
        else:
            samples = self._restored(stage.samples[VALID], stage.samples[TRAIN])

            def merit_of(mean: NDArray[np.float32]) -> float:
                scores = self.parts.calibration(mean.astype(np.float64))
                return merit(metric, self.parts.measure(samples, scores)[metric])

            keeper.admit(result.number, raw, size, merit_of)

    def _measure(
        self, trainer: Trainer, stage: Stage, part: int
    ) -> tuple[Metrics, Scores] | tuple[None, None]:
        """The metrics of a part, and its raw scores."""
        if part not in stage.samples:
            return None, None
        parts, samples = self.parts, self._restored(stage.samples[part], stage.samples[TRAIN])
        raw = parts.raw_scores(samples)
        if not np.isfinite(raw).all():
            raise trainer.diverged("The scores are no longer finite")
        if part == VALID and self.recalibrate:
            labels, weights = (
                each.astype(np.float64) for each in (samples.labels[:, 0], samples.weights)
            )
            parts.calibration = parts.calibration.fitted(raw, labels, weights)
        return parts.measure(samples, parts.calibration(raw)), raw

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


def _with_remedies(stated: ModelSettings, plan: Pass) -> ModelSettings:
    remedies = plan.trial.remedies if plan.trial else {}
    return stated.model_copy(update={"embeddings": stated.embeddings.model_copy(update=remedies)})
