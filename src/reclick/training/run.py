"""A whole run: its stages and passes, validation, early stopping and checkpoints."""

import time
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from reclick.data.samples import Samples
from reclick.data.split import TEST, TRAIN, VALID
from reclick.metrics import Metrics, is_better
from reclick.model.parts import Parts
from reclick.training.calibrating import with_negatives_restored
from reclick.training.checkpoints import Checkpoints, Position, RunState
from reclick.training.loop import Trainer
from reclick.training.progress import PassResult, Progress
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Preview, Stage

_ROWS_CHECKED = 256


@dataclass(frozen=True)
class Outcome:
    passes: list[PassResult]
    kept: PassResult
    periods: list[dict[str, Any]]
    test: Metrics | None


@dataclass
class Run:
    parts: Parts
    settings: TrainingSettings
    stages: Iterable[Stage]
    planned: int | None
    """The number of passes, or None to stop by validation."""
    keep_best: bool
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
        parts, state = self.parts, self.state
        trainer, number = Trainer(parts, self.settings), 0
        gpus = [parts.device] if parts.device.type == "cuda" else []
        signals = self.checkpoints.catching_signals() if self.checkpoints else nullcontext()
        # The caller's random state and gradient mode stay as they were.
        with torch.random.fork_rng(gpus), torch.enable_grad(), signals:
            for stage in self.stages:
                if stage.preview and not any(
                    p["period"] == stage.pipeline.encoder.period for p in state.periods
                ):
                    self._score_period(stage.preview)
                parts.pipeline = stage.pipeline
                for plan in stage.passes:
                    number += 1
                    if number > len(state.results):
                        self._run_pass(trainer, plan, stage)
                    if self._is_over(state.results[:number]):
                        break
        kept = (self._best(state.results) if self.keep_best else None) or state.results[-1]
        if state.best is not None and kept is not state.results[-1]:
            parts.restore(state.best)
        parts.bank(kept.bank - 1)
        return Outcome(state.results, kept, state.periods, self._measure(trainer, stage, TEST))

    def _run_pass(self, trainer: Trainer, plan: Pass, stage: Stage) -> None:
        state, events, at = self.state, stage.samples[TRAIN], self.state.position
        began = time.perf_counter() - at.seconds
        feed = trainer.feed(plan, events)
        self.progress.stage_started(self.parts, stage.samples)
        number, fresh = len(state.results) + 1, at.fresh if at.step else trainer.is_fresh(plan)
        self.progress.pass_started(number, self.planned, feed.rows - at.rows)
        step, rows, total = at.step, at.rows, at.loss
        for size, loss in trainer.steps(plan, feed, at.step):
            step, rows, total = step + 1, rows + size, total + size * loss
            self.progress.rows_trained(size)
            if self.checkpoints and self.checkpoints.is_due():
                seconds = time.perf_counter() - began
                state.position = Position(
                    step=step, rows=rows, loss=total, seconds=seconds, fresh=fresh
                )
                self.checkpoints.save(state, self.parts.snapshot())
        seconds = time.perf_counter() - began
        # The last step can break the weights after the last loss was seen.
        if not np.isfinite(self.parts.raw_scores(events.head(_ROWS_CHECKED))).all():
            raise trainer.diverged(f"The scores stopped being finite in epoch {plan.epoch}")
        result = PassResult(
            number=number,
            epoch=plan.epoch,
            period=plan.period,
            bank=plan.bank + 1,
            fresh=fresh,
            warm_up=self.parts.loss.is_warming_up(plan.epoch),
            rows=rows,
            seconds=seconds,
            rows_per_second=rows / seconds,
            train_loss=total / rows,
            valid=self._measure(trainer, stage, VALID),
        )
        state.results.append(result)
        state.position = Position()
        is_best = self._best(state.results) is result
        if is_best and self.keep_best:
            state.best = None if self._is_over(state.results) else self.parts.snapshot()
        self.progress.pass_finished(result, is_best)
        if self.checkpoints:
            self.checkpoints.save(state, self.parts.snapshot())

    def _best(self, results: list[PassResult]) -> PassResult | None:
        best, value, metric = None, 0.0, self.settings.metric
        for result in results:
            now = None if result.warm_up or result.valid is None else result.valid[metric]
            if now is not None and (best is None or is_better(metric, now, value)):
                best, value = result, now
        return best

    def _is_over(self, results: list[PassResult]) -> bool:
        if self.planned is not None:
            return len(results) >= self.planned
        best = self._best(results)
        counted = sum(not result.warm_up for result in results)
        waited = len(results) - best.number if best else 0
        return counted >= self.settings.max_epochs or waited >= self.settings.patience

    def _measure(self, trainer: Trainer, stage: Stage, part: int) -> Metrics | None:
        if part not in stage.samples:
            return None
        parts, samples = self.parts, self._restored(stage.samples[part], stage.samples[TRAIN])
        raw = parts.raw_scores(samples)
        if not np.isfinite(raw).all():
            raise trainer.diverged("The scores are no longer finite")
        if part == VALID and self.recalibrate:
            labels, weights = (
                each.astype(np.float64) for each in (samples.labels[:, 0], samples.weights)
            )
            parts.calibration = parts.calibration.fitted(raw, labels, weights)
        return parts.measure(samples, parts.calibration(raw))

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
