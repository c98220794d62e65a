"""The data side of a run: one stage for each period. It never depends on the weights."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from reclick.data import (
    TRAIN,
    VALID,
    Period,
    Pipeline,
    Rows,
    Samples,
    VocabularySettings,
)
from reclick.model.state import TrainingState
from reclick.training.schedules.passes import Pass


@dataclass(frozen=True)
class Preview:
    """A period as the model sees it before it has trained on it."""

    period: Period
    pipeline: Pipeline


@dataclass(frozen=True)
class Stage:
    pipeline: Pipeline
    passes: Iterable[Pass]
    encode: Callable[[], dict[int, Samples]]
    preview: Preview | None = None

    @cached_property
    def samples(self) -> dict[int, Samples]:
        """By part. A resumed run never asks for those of the stages that it has finished."""
        return self.encode()

    def pipeline_for(self, plan: Pass) -> Pipeline:
        return replace(self.pipeline, muted=True) if plan.mutes_signals else self.pipeline

    @contextmanager
    def set_for(self, plan: Pass, state: TrainingState) -> Iterator[None]:
        """Give `state` the inputs of `plan`, and for a while the settings of its trial."""
        stated, loss = state.settings, state.loss
        embeddings = stated.embeddings.model_copy(update=plan.overrides)
        state.settings = stated.model_copy(update={"embeddings": embeddings})
        state.pipeline = self.pipeline_for(plan)
        state.loss = loss.with_settings(plan.trial.loss) if plan.trial else loss
        yield
        state.settings, state.loss = stated, loss


def period_stages(
    pipeline: Pipeline,
    periods: list[Period],
    passes: list[list[Pass]],
    held_out: dict[int, Rows],
    settings: VocabularySettings,
    left_over: Rows | None = None,
    calibrate_on: NDArray[np.bool_] | None = None,
) -> Iterator[Stage]:
    """`left_over` rows join the first period. `calibrate_on` marks rows to hold out of the last."""
    for at, (period, plans) in enumerate(zip(periods, passes, strict=True)):
        pipeline = pipeline.with_events(period.rows, VALID)
        preview = Preview(period, pipeline) if pipeline.encoder.period else None
        rows = period.rows
        if calibrate_on is not None and at == len(periods) - 1:
            rows, held_out = (
                rows.filter(~calibrate_on),
                held_out | {VALID: rows.filter(calibrate_on)},
            )
        rows = Rows.concat([left_over, rows]) if left_over is not None and at == 0 else rows
        pipeline = pipeline.with_period(rows, settings)
        yield Stage(
            pipeline, plans, partial(pipeline.samples_by_part, {TRAIN: rows, **held_out}), preview
        )
