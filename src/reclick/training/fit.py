"""A whole run: passes, validation, early stopping, and the test at the end."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from reclick.data.prepare import Prepared
from reclick.data.samples import Samples
from reclick.data.split import TEST, TRAIN, VALID
from reclick.metrics import Metrics, is_better
from reclick.model.devices import resolve_device
from reclick.model.parts import Parts
from reclick.model.settings import ModelSettings
from reclick.training.calibrating import plan_calibration, with_negatives_restored
from reclick.training.checks import check_run
from reclick.training.loop import Trainer
from reclick.training.progress import PassResult, Progress
from reclick.training.schedules import passes
from reclick.training.settings import TrainingSettings


@dataclass(frozen=True)
class Fitted:
    parts: Parts
    passes: list[PassResult]
    kept: PassResult
    test: Metrics | None


def start(prepared: Prepared, model: ModelSettings, settings: TrainingSettings) -> "Run":
    """Check that the run can work, and add to the notices what the user should know of it."""
    parts = Parts(prepared.pipeline, model, resolve_device(settings.device), pairs=[(0, 0)])
    plan = plan_calibration(prepared, parts.loss.meaning, settings.calibration)
    parts.calibration = plan.start
    prepared = with_negatives_restored(prepared, settings.calibration.negative_rate)
    check_run(parts, prepared, settings)
    train = prepared.samples[TRAIN]
    parts.loss.fit(train.labels[:, 0].astype(np.float64), train.weights.astype(np.float64))
    return Run(parts, prepared.samples, settings, plan.refit)


@dataclass(frozen=True)
class Run:
    parts: Parts
    samples: dict[int, Samples]
    settings: TrainingSettings
    recalibrate: bool

    def fit(self, progress: Progress) -> Fitted:
        device = self.parts.device
        # The caller's random state and gradient mode stay as they were.
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.default_generator.manual_seed(self.settings.seed)
            if device.type == "cuda":
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(self.settings.seed)
            self.parts.add_network()
            self.parts.add_bank()
            trainer = Trainer(self.parts, self.settings, progress)
            results, kept = self._run_passes(trainer)
        return Fitted(self.parts, results, kept, self._measure(trainer, TEST))

    def _run_passes(self, trainer: Trainer) -> tuple[list[PassResult], PassResult]:
        settings, progress = self.settings, trainer.progress
        planned = settings.epochs or (None if VALID in self.samples else 1)
        results: list[PassResult] = []
        best, restore_best, counted = None, None, 0
        for number, plan in enumerate(passes(settings.schedule), start=1):
            began = time.perf_counter()
            started = partial(progress.pass_started, number, planned)
            rows, loss = trainer.run(plan, self.samples[TRAIN], started)
            seconds = time.perf_counter() - began
            reset, warm_up = (
                plan.reset_bank and number > 1,
                self.parts.loss.is_warming_up(plan.epoch),
            )
            valid = self._measure(trainer, VALID)
            result = PassResult(
                number, plan.epoch, reset, warm_up, rows, seconds, rows / seconds, loss, valid
            )
            results.append(result)
            counted += not warm_up
            is_last = number == settings.epochs or (
                not settings.epochs and counted == (planned or settings.max_epochs)
            )
            if not warm_up and (best is None or _improves(result, best, settings)):
                best, restore_best = result, None
                if settings.keep == "best" and valid is not None and not is_last:
                    restore_best = self.parts.snapshot()
            progress.pass_finished(result, is_best=best is result and valid is not None)
            if is_last or (best and not planned and number - best.number >= settings.patience):
                break
        if best is None or restore_best is None:
            return results, results[-1]
        restore_best()
        return results, best

    def _measure(self, trainer: Trainer, part: int) -> Metrics | None:
        if part not in self.samples:
            return None
        parts, samples = self.parts, self.samples[part]
        raw = parts.raw_scores(samples)
        if not np.isfinite(raw).all():
            raise trainer.diverged("The scores are no longer finite")
        if part == VALID and self.recalibrate:
            labels, weights = (
                samples.labels[:, 0].astype(np.float64),
                samples.weights.astype(np.float64),
            )
            parts.calibration = parts.calibration.fitted(raw, labels, weights)
        return parts.measure(samples, parts.calibration(raw))


def _improves(result: PassResult, best: PassResult, settings: TrainingSettings) -> bool:
    if result.valid is None or best.valid is None:
        return True
    return is_better(settings.metric, result.valid[settings.metric], best.valid[settings.metric])
