"""Scoring a run's held-out rows and new periods, with the weights as they are now."""

from dataclasses import dataclass, field, replace

import numpy as np

from reclick.data import TEST, TRAIN, VALID, Drift, Pipeline, Rows, Samples
from reclick.evaluation.periods import PeriodResult
from reclick.model.state import TrainingState
from reclick.recommendation.next_period import NextPeriod, Shortlists
from reclick.training.checkpoints import RunRecord
from reclick.training.measured import Measured, Scores, recalibrated, with_negatives_restored
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Preview, Stage
from reclick.training.trainer import Trainer


@dataclass
class Validator:
    state: TrainingState
    settings: TrainingSettings
    rows: dict[int, Rows]
    recalibrate: bool
    record: RunRecord
    narrows: bool = False
    """Whether the first pass's best candidates are all that the later ones are validated on."""
    _shortlists: dict[int, tuple[Pipeline, Shortlists | None]] = field(default_factory=dict)

    def measure(self, stage: Stage, part: int, raw: Scores | None = None) -> Measured | None:
        """Score a part, unless its `raw` scores are known. The validation rows also calibrate."""
        if part not in stage.samples:
            return None
        state, rate = self.state, self.settings.calibration.negative_rate
        samples = with_negatives_restored(stage.samples[part], stage.samples[TRAIN], rate)
        shortlists = self._shortlists_of(stage.pipeline, part)
        if raw is None:
            listed = self._scores_of(shortlists)
            if self.narrows and part == VALID and shortlists and self.record.finalists is None:
                self.record.finalists = finalists = shortlists.finalists(listed)
                shortlists = shortlists.narrowed(finalists, stage.pipeline)
                listed, self._shortlists[part] = listed[finalists], (stage.pipeline, shortlists)
            raw = self._raw_scores(samples, listed)
        if not np.isfinite(raw).all():
            raise Trainer(state, self.settings).diverged("The scores are no longer finite")
        if part == VALID and self.recalibrate:
            state.calibration = recalibrated(state.calibration, samples, raw)
        return Measured(stage.pipeline, samples, raw, state.calibration, shortlists)

    def before_training_on(self, preview: Preview) -> PeriodResult:
        pipeline, rows = preview.pipeline, preview.period.rows
        samples = pipeline.held_out_samples(rows)
        samples = with_negatives_restored(samples, samples, self.settings.calibration.negative_rate)
        shortlists = self._shortlisted(pipeline, rows, TEST)
        raw = self._raw_scores(samples, self._scores_of(shortlists))
        found = Measured(pipeline, samples, raw, self.state.calibration, shortlists)
        metrics = found.metrics | ({"intervals": found.hits.intervals} if found.hits else {})
        metrics |= {"baselines": found.baselines(rows, TEST)}
        drift = Drift(self.state.lineage.profile).add(samples)
        is_timed = rows.is_timed and pipeline.schema.name_of("time")
        return PeriodResult(
            period=pipeline.encoder.period + 1,
            name=preview.period.name,
            positives=rows.count(only_positives=True),
            metrics=metrics | {"unseen": pipeline.unseen_shares(rows), "drift": drift.distances},
            seconds=(rows.latest - int(rows.times.min())) / 1e6 if is_timed else None,
            drifted=tuple(drift.warnings(f" in {preview.period.name}")),
        )

    def _scores_of(self, shortlists: Shortlists | None) -> Scores:
        return self.state.predictor().raw_scores(shortlists.samples) if shortlists else np.empty(0)

    def _raw_scores(self, samples: Samples, listed: Scores) -> Scores:
        """As `Measured` lays them out. Those of the shortlists are `listed`."""
        first, *others = self.state.predictor().raw_outcome_scores(samples).T
        if not (others or len(listed)):
            return np.asarray(first)
        return np.concatenate([first, listed, *others])

    def _shortlists_of(self, pipeline: Pipeline, part: int) -> Shortlists | None:
        """They are made once for all the passes of a stage."""
        if part not in self._shortlists or self._shortlists[part][0] is not pipeline:
            rows = self.rows.get(part)
            found = None if rows is None else self._shortlisted(pipeline, rows, part)
            if found and part == VALID and self.record.finalists is not None:
                found = found.narrowed(self.record.finalists, pipeline)
            self._shortlists[part] = pipeline, found
        return self._shortlists[part][1]

    def _shortlisted(self, pipeline: Pipeline, rows: Rows, part: int) -> Shortlists | None:
        if isinstance(period := NextPeriod.held_out(pipeline, rows), str):
            return None
        return Shortlists.of(period, replace(self.state.predictor(), pipeline=pipeline), part)
