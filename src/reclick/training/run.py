"""A whole run: its stages and passes, validation, checkpoints and summary."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reclick.data import TEST, TRAIN, VALID, Pipeline, Rows, Samples
from reclick.evaluation.drift import PeriodResult, drop_warnings
from reclick.evaluation.evidence import digests
from reclick.metrics import Metrics
from reclick.model.state import TrainingState
from reclick.ranks import current
from reclick.recommendation.baselines import Baselines
from reclick.recommendation.next_period import NextPeriod, Shortlists
from reclick.training.checkpoints import Checkpoints, Position, RunRecord, fingerprints
from reclick.training.progress import CatchUpProgress, Progress
from reclick.training.results import PassResult, Results
from reclick.training.schedules.auto import Search
from reclick.training.schedules.choice import explain
from reclick.training.schedules.passes import Pass, replay
from reclick.training.selection import Keep
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Preview, Stage, catch_up_stage
from reclick.training.summary import Summary
from reclick.training.trainer import Trainer
from reclick.training.validation import Measured, Scores, recalibrated, with_negatives_restored

_ROWS_CHECKED = 256
_ANCHOR_ROWS = 10_000
_CATCH_UP_BATCHES = 4
"""How many default batches of the training make one of the catch-up."""


@dataclass
class Run:
    """A first training or an update, as `plans` sets it up."""

    state: TrainingState
    settings: TrainingSettings
    pipeline: Pipeline
    """The pipeline that read `rows`."""
    rows: dict[int, Rows]
    stages: Iterable[Stage]
    results: Results
    """What the stages' schedules read."""
    planned: int | None
    """The number of passes, if that is fixed."""
    keep: Keep
    recalibrate: bool
    search: Search | None = None
    refit: Callable[[list[Pass]], Stage] | None = None
    """Makes the stage in which the chosen passes run again."""
    trim: Callable[[Pipeline], Pipeline] | None = None
    """Drops from the final pipeline what the model no longer needs."""
    catch_up: Rows | None = None
    """The held-out rows that the chosen model is trained on, once it has been measured."""
    _is_catch_up: bool = False
    _watchers: Sequence[Progress] = ()
    _checkpoints: Checkpoints | None = None
    _record: RunRecord = field(default_factory=RunRecord)
    _plans: list[Pass] = field(default_factory=list)
    _began: float = 0.0
    _shortlists: dict[int, tuple[Pipeline, Shortlists | None]] = field(default_factory=dict)

    def train(
        self,
        all_settings: Mapping[str, Any],
        watchers: Sequence[Progress],
        folder: Path | None,
        resume: bool,
        baseline: Metrics | None = None,
    ) -> Summary:
        """Train `state` in place, with checkpoints in `folder`.

        `all_settings` go by their full names. A first new period is compared with `baseline`.
        """
        state, self._watchers = self.state, () if current().rank else watchers
        with self._started(all_settings, folder, resume):
            with self._checkpoints.catching_signals() if self._checkpoints else nullcontext():
                for stage in self.stages:
                    self._train_stage(stage)
                kept, members = self._chosen()
                state.pipeline = _as_in(self._plans[kept.number - 1], stage)
                valid = self._measure(stage, VALID, self._record.selection.mean_scores(members))
                calibration = state.calibration
                if self.refit is not None:
                    passes, members = replay(self._plans, self.results, members)
                    self._train_stage(stage := self.refit(passes))
                    state.pipeline = _as_in(passes[-1], stage)
            if self.keep != "banks":
                self._record.selection.assemble(state, members, last=len(self.results))
            state.calibration = calibration
            state.load_scoring_banks()
            test, anchor = self._measure(stage, TEST), self._anchor()
        if self.trim is not None:
            state.pipeline = self.trim(state.pipeline)
        summary = self._summary(kept, members, valid, test, baseline)
        trials = [trial for number in members if (trial := self._plans[number - 1].trial)]
        epochs = max(result.epoch for result in summary.passes)
        state.lineage = state.lineage.after_run(summary.periods, trials, epochs)
        if self.catch_up is None:
            return summary
        self._catching_up(self.catch_up, members)._train_further(
            all_settings, folder, resume, anchor
        )
        return summary.model_copy(update={"caught_up": len(self.catch_up)})

    def _anchor(self) -> tuple[Rows, Scores] | None:
        """Training rows and their logits, by which a fitted calibration follows the catch-up.

        It cannot be fitted again, since no labelled row is left unseen.
        """
        if self.catch_up is None or not self.recalibrate:
            return None
        rows = self.rows[TRAIN]
        rows = rows.take(np.arange(0, len(rows), -(-len(rows) // _ANCHOR_ROWS)))
        return rows, self._logits(rows)

    def _logits(self, rows: Rows) -> Scores:
        return self.state.predictor().raw_scores(self.state.pipeline.held_out_samples(rows))

    def _catching_up(self, rows: Rows, members: list[int]) -> "Run":
        """The run in which the `members`, or the banks of the last period, go on over `rows`."""
        state = self.state
        if self.keep == "banks":
            last = [plan for plan in self._plans if plan.period == self._plans[-1].period]
        else:
            last = [replace(self._plans[n - 1], bank=at) for at, n in enumerate(members)]
        # The tables have the most to learn. Many small steps would make the network forget.
        size = self.settings.batch_size_for(_CATCH_UP_BATCHES * self.results.last.rows)
        return Run(
            state, self.settings.model_copy(update={"batch_size": size}), state.pipeline,
            {TRAIN: rows}, [catch_up_stage(state.pipeline, rows, last)],
            Results(self.settings.metric),
            planned=len(last), keep="banks", recalibrate=False, _is_catch_up=True,
            _watchers=[CatchUpProgress(watcher, len(rows)) for watcher in self._watchers],
        )  # fmt: skip

    def _train_further(
        self,
        all_settings: Mapping[str, Any],
        folder: Path | None,
        resume: bool,
        anchor: tuple[Rows, Scores] | None,
    ) -> None:
        """Train the stages of a catch-up. Nothing is measured, and the same banks score after."""
        state, pairs = self.state, self.state.pairs
        with self._started(all_settings, folder, resume):
            with self._checkpoints.catching_signals() if self._checkpoints else nullcontext():
                for stage in self.stages:
                    # The banks of a checkpoint have grown already.
                    if not (self._record.results or self._record.position.step):
                        state.grow(stage.pipeline)
                    self._train_stage(stage)
            state.pairs = pairs
            state.load_scoring_banks()
            if anchor is not None:
                rows, before = anchor
                state.calibration = state.calibration.carried_over(before, self._logits(rows))

    @contextmanager
    def _started(
        self, all_settings: Mapping[str, Any], folder: Path | None, resume: bool
    ) -> Iterator[None]:
        """Open the checkpoints, shard the banks under torchrun, and resume if that was asked."""
        state, ranks = self.state, current()
        identity = {key: each for key, each in all_settings.items() if key != "checkpoint_seconds"}
        if folder is not None or ranks.is_job:
            identity = fingerprints(state, self.pipeline, self.rows) | identity
        if folder is not None:
            seconds = self.settings.checkpoint_seconds
            self._checkpoints = Checkpoints(folder, identity, seconds, self._is_catch_up)
            state.banks.scratch = self._checkpoints.scratch
        with ExitStack() as stack:
            if ranks.is_job:
                from reclick.training.distributed import sharded

                stack.enter_context(sharded(state, identity | {"resume": resume}, ranks))
            if resume and self._checkpoints and (record := self._checkpoints.restore(state)):
                self._record = record
                for watcher in self._watchers:
                    watcher.resumed(len(record.results), record.position.step)
            self._began = time.perf_counter() - self._record.position.elapsed
            # The caller's random state and gradient mode stay as they were.
            gpus = [state.device] if state.device.type == "cuda" else []
            with torch.random.fork_rng(gpus), torch.enable_grad():
                yield

    def _train_stage(self, stage: Stage) -> None:
        """The passes that a checkpoint has are not trained again, but the schedule sees them."""
        state, record, stated = self.state, self._record, self.state.settings
        scored = [each.period for each in record.periods]
        if stage.preview and stage.pipeline.encoder.period not in scored:
            self._score_period(stage.preview)
        state.pipeline = stage.pipeline
        for plan in stage.passes:
            self._plans.append(plan)
            if len(self._plans) <= len(record.results):
                self.results.passes.append(record.results[len(self.results)])
                continue
            embeddings = stated.embeddings.model_copy(update=plan.overrides)
            state.settings = stated.model_copy(update={"embeddings": embeddings})
            state.pipeline = _as_in(plan, stage)
            self._finish_pass(*self._train_pass(plan, stage))
            state.settings = stated
        if self.keep == "banks" and len(self.results) == len(record.results):
            state.pairs = [state.pair_of(each.bank - 1) for each in self._last_of_each_bank()]

    def _train_pass(self, plan: Pass, stage: Stage) -> tuple[PassResult, Measured | None]:
        state, record, samples = self.state, self._record, stage.samples[TRAIN]
        trainer = Trainer(state, self.settings)
        number, at = len(self.results) + 1, record.position
        if not at.step:
            record.selection.set_up(state, plan, number - 1, keep_untrained=self.refit is not None)
        began = time.perf_counter() - at.seconds
        feed = trainer.feed(plan, samples)
        fresh = at.fresh if at.step else trainer.start(plan, feed)
        for watcher in self._watchers:
            watcher.stage_started(state, stage.samples)
            watcher.pass_started(number, self.planned, feed.rows - at.rows)
        step, rows, tally = at.step, at.rows, trainer.tally(plan, at.loss)
        for size in trainer.steps(plan, feed, at.step, tally):
            step, rows = step + 1, rows + size
            for watcher in self._watchers:
                watcher.rows_trained(size)
            if self._checkpoints and self._checkpoints.is_due():
                now = time.perf_counter()
                record.position = Position(
                    step=step, rows=rows, loss=tally.read(), fresh=fresh,
                    seconds=now - began, elapsed=now - self._began,
                )  # fmt: skip
                self._checkpoints.save(record, state)
        seconds = time.perf_counter() - began
        # The last step can break the weights after the last loss was seen.
        if not np.isfinite(state.predictor().raw_scores(samples.head(_ROWS_CHECKED))).all():
            raise trainer.diverged(f"The scores stopped being finite in epoch {plan.epoch}")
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
            warm_up=plan.warm_up or state.loss.is_warming_up(plan.epoch),
            rows=rows,
            seconds=seconds,
            rows_per_second=rows / seconds,
            train_loss=tally.read() / rows,
            valid=valid.metrics if valid else None,
            elapsed=time.perf_counter() - self._began,
        )
        # Schedules read the times too, and all ranks must be given the same passes.
        return state.ranks.by_first(lambda: result), valid

    def _finish_pass(self, result: PassResult, valid: Measured | None) -> None:
        record, results = self._record, self.results
        record.results.append(result)
        results.passes.append(result)
        record.position = Position(elapsed=result.elapsed)
        is_refit = valid is None and self.refit is not None
        if not (result.warm_up or is_refit):
            members = record.selection.consider(results, valid, self.keep, self.settings)
            members = self.state.ranks.by_first(lambda: members)
            record.selection.choose(members, with_weights=self.keep != "banks")
        is_best = results.best() is result and results.objective(result) > -inf
        for watcher in self._watchers:
            watcher.pass_finished(result, is_best)
        if self._checkpoints:
            self._checkpoints.save(record, self.state)

    def _chosen(self) -> tuple[PassResult, list[int]]:
        """The pass that is kept, and the numbers of all the members."""
        if self.keep == "banks":
            members = self._last_of_each_bank()
        else:
            members = [self.results.passes[n - 1] for n in self._record.selection.members]
        kept = self.results.best(members) if self.keep == "best" else members[-1]
        return kept, [member.number for member in members]

    def _last_of_each_bank(self) -> list[PassResult]:
        last = sorted({r.bank: r for r in self.results.passes}.values(), key=lambda r: r.number)
        return last[-self.settings.ensemble :]

    def _measure(self, stage: Stage, part: int, raw: Scores | None = None) -> Measured | None:
        """Score a part, unless its `raw` scores are known. The validation rows also calibrate."""
        if part not in stage.samples:
            return None
        state, rate = self.state, self.settings.calibration.negative_rate
        samples = with_negatives_restored(stage.samples[part], stage.samples[TRAIN], rate)
        shortlists = self._shortlists_of(stage.pipeline, part)
        raw = self._raw_scores(samples, shortlists) if raw is None else raw
        if not np.isfinite(raw).all():
            raise Trainer(state, self.settings).diverged("The scores are no longer finite")
        if part == VALID and self.recalibrate:
            state.calibration = recalibrated(state.calibration, samples, raw[: len(samples)])
        return Measured(stage.pipeline, samples, raw, state.calibration, shortlists)

    def _raw_scores(self, samples: Samples, shortlists: Shortlists | None) -> Scores:
        predictor = self.state.predictor()
        raw = predictor.raw_scores(samples)
        return np.append(raw, predictor.raw_scores(shortlists.samples)) if shortlists else raw

    def _shortlists_of(self, pipeline: Pipeline, part: int) -> Shortlists | None:
        """They are made once for all the passes of a stage."""
        if part not in self._shortlists or self._shortlists[part][0] is not pipeline:
            found = (
                self._shortlisted(pipeline, self.rows[part], part) if part in self.rows else None
            )
            self._shortlists[part] = pipeline, found
        return self._shortlists[part][1]

    def _shortlisted(self, pipeline: Pipeline, rows: Rows, part: int) -> Shortlists | None:
        if isinstance(period := NextPeriod.held_out(pipeline, rows), str):
            return None
        return Shortlists.of(period, replace(self.state.predictor(), pipeline=pipeline), part)

    def _score_period(self, preview: Preview) -> None:
        pipeline, rows = preview.pipeline, preview.period.rows
        samples = pipeline.held_out_samples(rows)
        samples = with_negatives_restored(samples, samples, self.settings.calibration.negative_rate)
        shortlists = self._shortlisted(pipeline, rows, TEST)
        raw = self._raw_scores(samples, shortlists)
        found = Measured(pipeline, samples, raw, self.state.calibration, shortlists)
        metrics = found.metrics | ({"intervals": found.hits.intervals} if found.hits else {})
        metrics |= {"baselines": found.baselines(rows, TEST)}
        result = PeriodResult(
            period=pipeline.encoder.period + 1,
            name=preview.period.name,
            positives=int(rows.positive.sum()),
            metrics=metrics | {"unseen": pipeline.unseen_shares(rows)},
        )
        self._record.periods.append(result)
        for watcher in self._watchers:
            watcher.period_scored(result)

    def _baselines(self, valid: Measured | None, test: Measured | None) -> Baselines:
        for part, found in ((TEST, test), (VALID, valid)):
            if found is not None and part in self.rows:
                return found.baselines(self.rows[part], part)
        return self._record.periods[-1].metrics["baselines"] if self.state.is_trained else {}

    def _summary(
        self,
        kept: PassResult,
        members: list[int],
        valid: Measured | None,
        test: Measured | None,
        baseline: Metrics | None,
    ) -> Summary:
        state, periods = self.state, self._record.periods
        # A refit has new vocabularies, which the validation rows were not measured with.
        encoders = {VALID: self.pipeline if self.refit else state.pipeline, TEST: state.pipeline}
        scored, metrics, measured = {}, {}, {}
        for name, part, found in (("valid", VALID, valid), ("test", TEST, test)):
            if found is not None and part in self.rows:
                measured[name], scored[name] = found, (found.samples, found.scores)
                unseen = encoders[part].unseen_shares(self.rows[part])
                metrics[name] = found.metrics | {"unseen": unseen}
        for watcher in self._watchers:
            watcher.held_out_scored(measured)
        evidence = digests(encoders[TEST if test else VALID], scored)
        for name, found in measured.items():
            evidence[name]["intervals"] |= found.hits.intervals if found.hits else {}
        if state.is_trained:
            metrics.setdefault("valid", periods[-1].metrics)
        earlier = [each.metrics for each in state.lineage.periods] or [*filter(None, [baseline])]
        return Summary(
            passes=self.results.passes,
            kept_pass=kept.number,
            members=members,
            valid=metrics.get("valid"),
            test=metrics.get("test"),
            choice=self.search and explain(self.search, kept, members, metrics["valid"]),
            evidence=evidence,
            baselines=self._baselines(valid, test),
            periods=periods,
            drops=drop_warnings(periods, earlier),
            score_kind=state.calibration.meaning,
            score_note=state.calibration.note,
            loss=state.loss.title,
            ranks=current().count,
        )


def _as_in(plan: Pass, stage: Stage) -> Pipeline:
    return replace(stage.pipeline, muted=True) if plan.mutes_signals else stage.pipeline
