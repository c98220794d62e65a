"""Holding back an update that would make the model worse."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from reclick.data import Pipeline, Rows, Samples
from reclick.errors import HeldBackError
from reclick.evaluation.evidence import truth_of
from reclick.evaluation.gate import FEWEST_ROWS, can_judge, model_failures, period_failures
from reclick.evaluation.periods import PeriodResult
from reclick.metrics.bootstrap import Floats
from reclick.model.state import TrainingState


@dataclass
class Gate:
    earlier: list[PeriodResult]
    pipeline: Pipeline
    """The present model's, with the events that lead up to `rows`."""
    rows: Rows | None
    """Neither model trains on them."""
    force: bool
    notes: list[str] = field(default_factory=list)
    overridden: list[str] = field(default_factory=list)
    _present: Floats | None = None

    def check_period(self, period: PeriodResult) -> None:
        if can_judge(period):
            self._stop_for(period_failures(period, self.earlier))
        else:
            self.notes.append(f"{period.name} is too small to judge, and passes the gate.")
        self.earlier.append(period)

    def score_present(self, state: TrainingState) -> None:
        if self.rows is not None and len(self.rows) >= FEWEST_ROWS:
            self._present = state.predictor().outcome_scores(self._samples(state, self.rows))

    def check_model(self, state: TrainingState) -> None:
        if self.rows is None or self._present is None:
            self.notes.append(
                "Too few rows were held out to compare the new model with the present one. "
                "--valid can give more."
            )
            return
        samples = self._samples(state, self.rows)
        new, pipeline = state.predictor().outcome_scores(samples), self.pipeline
        self._stop_for(
            failure
            for at, name in enumerate(pipeline.schema.outcome_names or [""])
            for failure in model_failures(
                name, truth_of(samples, pipeline, at), new[:, at], self._present[:, at]
            )
        )

    def _samples(self, state: TrainingState, rows: Rows) -> Samples:
        """Both models get the same signals and the same negatives."""
        return replace(self.pipeline, encoder=state.pipeline.encoder).held_out_samples(rows)

    def _stop_for(self, found: Iterable[str]) -> None:
        if (failures := list(found)) and not self.force:
            raise HeldBackError(failures)
        self.overridden += [f"--force overrides the check of the {each}." for each in failures]


def earlier_periods(state: TrainingState, summary: Mapping[str, Any]) -> list[PeriodResult]:
    """The first training's held-out rows stand for the period before all updates."""
    parts, later = summary["data"]["parts"], list(state.lineage.periods)
    name = list(parts)[-1]
    metrics = parts[name] | {"auc": None} | ({} if later else summary.get(name) or {})
    if state.pipeline.schema.outcomes and "outcomes" not in metrics:
        return later
    metrics["first_rows"] = sum(part["rows"] for part in parts.values())
    first = PeriodResult(period=0, name=name, positives=parts[name]["positives"], metrics=metrics)
    return [first, *later]
