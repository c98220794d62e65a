"""A whole run: passes, validation, early stopping, and the test at the end."""

import itertools
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from reclick.data.prepare import Prepared
from reclick.data.samples import Samples
from reclick.data.split import TEST, TRAIN, VALID
from reclick.errors import InputError
from reclick.metrics import Metrics, is_better
from reclick.model.devices import resolve_device
from reclick.model.parts import Parts
from reclick.model.settings import ModelSettings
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


def fit(
    prepared: Prepared, model: ModelSettings, settings: TrainingSettings, progress: Progress
) -> Fitted:
    device = resolve_device(settings.device)
    parts = Parts(prepared.pipeline, model, device, pairs=[(0, 0)])
    if VALID in prepared.samples:
        _check_metric(parts, prepared.samples[VALID], settings)
    # The caller's random state and gradient mode stay as they were.
    with (
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        torch.enable_grad(),
    ):
        torch.default_generator.manual_seed(settings.seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(settings.seed)
        parts.add_network()
        parts.add_bank()
        trainer = Trainer(parts, settings, progress)
        results, kept = _run_passes(trainer, prepared.samples[TRAIN], prepared.samples.get(VALID))
    test = _measure(trainer, prepared.samples[TEST]) if TEST in prepared.samples else None
    return Fitted(parts, results, kept, test)


def _run_passes(
    trainer: Trainer, train: Samples, valid: Samples | None
) -> tuple[list[PassResult], PassResult]:
    settings, progress = trainer.settings, trainer.progress
    planned = settings.epochs or (1 if valid is None else None)
    most = planned or settings.max_epochs
    results: list[PassResult] = []
    best, restore_best = None, None
    for number, plan in enumerate(itertools.islice(passes(settings.schedule), most), start=1):
        began = time.perf_counter()
        rows, loss = trainer.run(plan, train, partial(progress.pass_started, number, planned))
        seconds = time.perf_counter() - began
        reset = plan.reset_bank and number > 1
        metrics = None if valid is None else _measure(trainer, valid)
        result = PassResult(number, plan.epoch, reset, rows, seconds, rows / seconds, loss, metrics)
        results.append(result)
        if best is None or _improves(result, best, settings):
            best, restore_best = result, None
            if settings.keep == "best" and valid is not None and number < most:
                restore_best = trainer.parts.snapshot()
        progress.pass_finished(result, is_best=best is result and valid is not None)
        if planned is None and number - best.number >= settings.patience:
            break
    if best is None or restore_best is None:
        return results, results[-1]
    restore_best()
    return results, best


def _improves(result: PassResult, best: PassResult, settings: TrainingSettings) -> bool:
    if result.valid is None or best.valid is None:
        return True
    return is_better(settings.metric, result.valid[settings.metric], best.valid[settings.metric])


def _measure(trainer: Trainer, samples: Samples) -> Metrics:
    scores = trainer.parts.scores(samples)
    if not np.isfinite(scores).all():
        raise trainer.diverged("The scores are no longer finite")
    return trainer.parts.measure(samples, scores)


def _check_metric(parts: Parts, valid: Samples, settings: TrainingSettings) -> None:
    """Whether a metric is defined does not depend on the scores, so it is known before training."""
    metrics = parts.measure(valid, np.full(len(valid), 0.5))
    if reason := metrics["undefined"].get(settings.metric):
        raise InputError(
            f"{settings.metric} cannot pick the best pass: on the validation rows it is undefined, "
            f"because {reason}. Choose another --metric, or other validation rows."
        )
