"""Training the chosen model on the rows that were held out, once it has been measured on them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reclick.data import TRAIN, Pipeline, Rows
from reclick.model.calibration import Calibration
from reclick.model.state import TrainingState
from reclick.training.measured import Scores
from reclick.training.schedules.passes import Pass
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Stage

_ANCHOR_ROWS = 10_000
_BATCHES_IN_ONE = 4


def catch_up_stage(pipeline: Pipeline, rows: Rows, last: list[Pass]) -> Stage:
    """Each bank's `last` pass goes on over `rows`, with its own trial and rate, and no reset."""
    passes = [
        replace(plan, bank_start="kept", network_start="kept", after=None, keeping=frozenset())
        for plan in last
    ]
    # A frozen bank could not learn a new ID, which is then better left unknown.
    if all(plan.frozen == "bank" for plan in passes):
        pipeline = pipeline.with_events(rows, TRAIN)
    else:
        pipeline = pipeline.with_rest_of_period(rows)
    return Stage(pipeline, passes, partial(pipeline.samples_by_part, {TRAIN: rows}))


def catch_up_settings(settings: TrainingSettings, rows_a_pass: int) -> TrainingSettings:
    """The tables have the most to learn. Many small steps would make the network forget."""
    size = settings.batch_size_for(_BATCHES_IN_ONE * rows_a_pass)
    return settings.model_copy(update={"batch_size": size})


@dataclass(frozen=True)
class Anchor:
    """Training rows and their logits, by which a fitted calibration follows the catch-up.

    It cannot be fitted again, since no labelled row is left unseen.
    """

    rows: Rows
    logits: Scores

    @classmethod
    def of(cls, state: TrainingState, trained: Rows) -> "Anchor":
        rows = trained.take(np.arange(0, len(trained), -(-len(trained) // _ANCHOR_ROWS)))
        return cls(rows, _logits(state, rows))

    def carry_calibration(self, state: TrainingState) -> None:
        moved = zip(state.calibration.each, self.logits.T, _logits(state, self.rows).T, strict=True)
        state.calibration = Calibration.of(
            [each.carried_over(*logits) if each.refit else each for each, *logits in moved]
        )


def _logits(state: TrainingState, rows: Rows) -> Scores:
    return state.predictor().raw_outcome_scores(state.pipeline.held_out_samples(rows))
