"""A whole run: its stages and passes, with their checkpoints, and its summary."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reclick.data import TEST, TRAIN, VALID, Pipeline, Rows
from reclick.evaluation.evidence import digests
from reclick.evaluation.periods import drop_warnings
from reclick.explanation.importance import for_a_report
from reclick.kernels.blas import one_numpy_thread
from reclick.metrics import Metrics
from reclick.model.state import TrainingState
from reclick.ranks import current
from reclick.recommendation.baselines import Baselines
from reclick.training.catch_up import Anchor, catch_up_settings, catch_up_stage
from reclick.training.checkpoints import Checkpoints, Position, RunRecord, fingerprints
from reclick.training.gate import Gate
from reclick.training.measured import Measured
from reclick.training.progress import CatchUpProgress, Progress
from reclick.training.results import PassResult, Results
from reclick.training.schedules.auto import Search
from reclick.training.schedules.choice import explain
from reclick.training.schedules.passes import Pass, replay
from reclick.training.selection import Keep
from reclick.training.settings import TrainingSettings
from reclick.training.side_by_side import SideBySide
from reclick.training.stages import Stage
from reclick.training.summary import Summary
from reclick.training.trainer import Trained, Trainer
from reclick.training.validation import Validator

_ROWS_CHECKED = 256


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
    gate: Gate | None = None
    explains: bool = False
    """Whether the summary says what each input is worth."""
    _is_catch_up: bool = False
    _watchers: Sequence[Progress] = ()
    _checkpoints: Checkpoints | None = None
    _record: RunRecord = field(default_factory=RunRecord)
    _plans: list[Pass] = field(default_factory=list)
    _began: float = 0.0

    @cached_property
    def _validator(self) -> Validator:
        # A trial without signals would be helped by the choice of one that has them.
        narrows = bool(self.search and self.search.has_signals and self.settings.ensemble > 1)
        given = self.state, self.settings, self.rows, self.recalibrate
        return Validator(*given, self._record, narrows)

    @one_numpy_thread()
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
                state.pipeline = stage.pipeline_for(self._plans[kept.number - 1])
                scores = self._record.selection.mean_scores(members)
                valid = self._validator.measure(stage, VALID, scores)
                calibration = state.calibration
                if self.refit is not None:
                    passes, members = replay(self._plans, self.results, members)
                    self._train_stage(stage := self.refit(passes))
                    state.pipeline = stage.pipeline_for(passes[-1])
            if self.keep != "banks":
                self._record.selection.assemble(state, members, last=len(self.results))
            state.calibration = calibration
            state.load_scoring_banks()
            if self.gate is not None:
                self.gate.check_model(state)
            test = self._validator.measure(stage, TEST)
            follows = self.catch_up is not None and self.recalibrate
            anchor = Anchor.of(state, self.rows[TRAIN]) if follows else None
        if self.trim is not None:
            state.pipeline = self.trim(state.pipeline)
        summary = self._summary(kept, members, valid, test, baseline)
        trials = [trial for number in members if (trial := self._plans[number - 1].trial)]
        epochs = max(result.epoch for result in summary.passes)
        profile = state.lineage.profile.after(stage.pipeline, stage.samples[TRAIN])
        state.lineage = state.lineage.after_run(summary.periods, trials, epochs, profile)
        if self.catch_up is None:
            return summary
        further = self._catching_up(self.catch_up, members)
        further._train_further(all_settings, folder, resume, anchor)
        return summary.model_copy(update={"caught_up": len(self.catch_up)})

    def _catching_up(self, rows: Rows, members: list[int]) -> "Run":
        """The run in which the `members`, or the banks of the last period, go on over `rows`."""
        state = self.state
        if self.keep == "banks":
            last = [plan for plan in self._plans if plan.period == self._plans[-1].period]
        else:
            last = [replace(self._plans[n - 1], bank=at) for at, n in enumerate(members)]
        return Run(
            state, catch_up_settings(self.settings, self.results.last.rows), state.pipeline,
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
        anchor: Anchor | None,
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
                anchor.carry_calibration(state)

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
            if self.gate is not None:
                self.gate.score_present(state)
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
        state, record = self.state, self._record
        scored = [each.period for each in record.periods]
        if stage.preview and stage.pipeline.encoder.period not in scored:
            record.periods.append(self._validator.before_training_on(stage.preview))
            for watcher in self._watchers:
                watcher.period_scored(record.periods[-1])
        if stage.preview and self.gate is not None:
            number = stage.pipeline.encoder.period
            self.gate.check_period(next(each for each in record.periods if each.period == number))
        state.pipeline = stage.pipeline
        with closing(SideBySide(state, stage, self.search)) as others:
            for plan in stage.passes:
                self._plans.append(plan)
                if len(self._plans) <= len(record.results):
                    self.results.passes.append(record.results[len(self.results)])
                    continue
                with stage.set_for(plan, state):
                    trained = self._train_pass(plan, stage, others)
                    self._finish_pass(*self._validated(plan, stage, trained))
        if self.keep == "banks" and len(self.results) == len(record.results):
            state.pairs = [state.pair_of(each.bank - 1) for each in self._last_of_each_bank()]

    def _train_pass(self, plan: Pass, stage: Stage, others: SideBySide) -> Trained:
        state, selection, at = self.state, self._record.selection, self._record.position
        if not at.step:
            selection.set_up(state, plan, len(self.results), keep_untrained=self.refit is not None)
        began, ahead = time.perf_counter() - at.seconds, others.expect(plan, selection.snapshots)
        trainer = Trainer(state, self.settings)
        feed = trainer.feed(plan, stage.samples[TRAIN])
        if ahead:
            # Watchers take their pace from the rows that are left, so there is always one.
            self._announce(stage, left := max(feed.rows - ahead.rows_done, 1))
            if ended := others.wait_for(ahead, feed.rows - left, self._while_waiting):
                state.restore(ended.weights)
                return ended.trained
        fresh = at.fresh if at.step else trainer.start(plan, feed)
        self._announce(stage, feed.rows - at.rows)
        step, rows, tally = at.step, at.rows, trainer.tally(plan, at.loss)
        for taken in trainer.steps(plan, feed, at.step, tally):
            step, rows = step + taken.steps, rows + taken.rows
            self._count(taken.rows)
            if self._checkpoints and self._checkpoints.is_due():
                now = time.perf_counter()
                self._record.position = Position(
                    step=step, rows=rows, loss=tally.read(), fresh=fresh,
                    seconds=now - began, elapsed=now - self._began,
                )  # fmt: skip
                self._checkpoints.save(self._record, state)
        trained = Trained(fresh, rows, tally.read(), time.perf_counter() - began)
        if others.begin(trainer, plan, feed, trained.seconds):
            others.expect(plan, selection.snapshots)
        return trained

    def _announce(self, stage: Stage, rows: int) -> None:
        for watcher in self._watchers:
            watcher.stage_started(self.state, stage.samples)
            watcher.pass_started(len(self.results) + 1, self.planned, rows)

    def _while_waiting(self, rows: int) -> None:
        """The checkpoint of the pass before is the one to stop at."""
        if rows:
            self._count(rows)
        if self._checkpoints:
            self._checkpoints.stop_if_asked()

    def _count(self, rows: int) -> None:
        for watcher in self._watchers:
            watcher.rows_trained(rows)

    def _validated(
        self, plan: Pass, stage: Stage, trained: Trained
    ) -> tuple[PassResult, Measured | None]:
        state, number = self.state, len(self.results) + 1
        # The last step can break the weights after the last loss was seen.
        checked = stage.samples[TRAIN].head(_ROWS_CHECKED)
        if not np.isfinite(state.predictor().raw_outcome_scores(checked)).all():
            symptom = f"The scores stopped being finite in epoch {plan.epoch}"
            raise Trainer(state, self.settings).diverged(symptom)
        valid = self._validator.measure(stage, VALID)
        result = PassResult(
            number=number,
            epoch=plan.epoch,
            period=plan.period,
            trial=plan.trial and plan.trial.name,
            after=number - 1 if plan.after is None else plan.after,
            rate=plan.rate,
            bank=plan.bank + 1,
            fresh=trained.fresh,
            warm_up=plan.warm_up or state.loss.is_warming_up(plan.epoch),
            rows=trained.rows,
            seconds=trained.seconds,
            rows_per_second=trained.rows / trained.seconds,
            train_loss=trained.loss / trained.rows,
            valid=valid.metrics if valid else None,
            noise=self._record.selection.noise_of(valid, plan, self.settings),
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
                measured[name], scored[name] = found, (found.samples, found.outcome_scores)
                unseen = encoders[part].unseen_shares(self.rows[part])
                metrics[name] = found.metrics | {"unseen": unseen}
        for watcher in self._watchers:
            watcher.held_out_scored(measured)
        evidence = digests(encoders[TEST if test else VALID], scored)
        for name, found in measured.items():
            evidence[name]["intervals"] |= found.hits.intervals if found.hits else {}
        last = "test" if "test" in measured else None if self.refit else "valid"
        if self.explains and last in measured and not current().is_job:
            trained = sum(each.rows for each in self.results.passes)
            evidence[last] |= for_a_report(
                state.predictor(), measured[last].samples, self.settings.metric, trained
            )
        if state.is_trained:
            metrics.setdefault("valid", periods[-1].metrics)
        trial = self._plans[kept.number - 1].trial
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
            drops=[*(self.gate.overridden if self.gate else ()), *drop_warnings(periods, earlier)],
            gate=self.gate.notes if self.gate else [],
            score_kind=state.calibration.meaning,
            score_note=state.calibration.note,
            loss=state.loss.with_settings(trial.loss if trial else {}).title,
            ranks=current().count,
        )
