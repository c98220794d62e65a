"""Setting up the update of a model with new periods."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.data import (
    TRAIN,
    VALID,
    DataSettings,
    Notices,
    Rows,
    UpdateData,
    VocabularySettings,
    cut_periods,
    ledger_entries,
    split,
)
from reclick.errors import AlreadyTrainedError
from reclick.evaluation.gate import FEWEST_ROWS
from reclick.model.state import StoredTrial, TrainingState
from reclick.training.gate import Gate, earlier_periods
from reclick.training.plans.checks import check_update
from reclick.training.results import Results
from reclick.training.run import Run
from reclick.training.schedules.passes import incremental_passes
from reclick.training.settings import TrainingSettings
from reclick.training.stages import period_stages

_DECAYS = {"lazy_l2", "staleness"}
_MOST_FOR_THE_GATE = 2000


def plan_update(
    state: TrainingState,
    data: UpdateData,
    settings: TrainingSettings,
    vocabulary: VocabularySettings,
    given: Collection[str],
    force: bool,
    summary: Mapping[str, Any],
) -> Run:
    """`state` is trained in place, so give a branch. `given` names the user's settings.

    `summary` is that of the model's last run.
    """
    rows, pipeline = data.rows[TRAIN], replace(data.pipeline, pairs_users=state.loss.pairs_users)
    ledger = ledger_entries(rows, settings.periods)
    known = [key for key in ledger if key in state.lineage.ledger]
    if known and not force:
        name, earlier = ledger[known[0]], state.lineage.ledger[known[0]]
        what = name if name == earlier else f"{name} (as {earlier})"
        raise AlreadyTrainedError(
            f"The model has already been trained on {what}, and seeing it twice would overfit. "
            "Nothing was changed. Leave it out, or pass --force.",
            wholly=len(known) == len(ledger),
        )
    check_update(state, rows, data.notices, force)
    periods, first = cut_periods(rows, settings.periods), pipeline.encoder.period + 1
    numbers = range(first, first + len(periods))
    select = settings.select
    if len(state.networks) > 1 and select != "all":
        data.notices.warn("Every bank of an ensemble scores, so all are trained, despite select.")
        select = "all"
    passes = incremental_passes(select, len(state.banks), numbers, state.lineage.epochs)
    if state.lineage.trials:
        trials = [_overruled(trial, given) for trial in state.lineage.trials]
        passes = [[replace(plan, trial=trials[plan.bank]) for plan in each] for each in passes]
    held_out = {part: each for part, each in data.rows.items() if part != TRAIN}

    # A calibration is refitted only on the same kind of rows: labelled, or with sampled negatives.
    by_sampled = state.calibration.meaning == "ranking"
    recalibrate = (
        state.calibration.refit and held_out.get(VALID, rows).needs_negatives == by_sampled
    )
    if state.calibration.refit and not recalibrate:
        data.notices.note(
            "The calibration stays as it was. To refit it, give --valid like the first."
        )
    newest = None
    if VALID not in held_out and pipeline.settings.carry:
        newest = _newest(periods[-1].rows, pipeline.settings, recalibrate)
    stages = period_stages(pipeline, periods, passes, held_out, vocabulary, state.held_out, newest)
    left_over = None if newest is None else periods[-1].rows.filter(newest)
    if state.held_out is not None:
        data.notices.note(
            f"{len(state.held_out):,} rows that were held out last time are trained on now."
        )
    if left_over is not None:
        data.notices.note(
            f"{len(left_over):,} rows are held out for {'calibration and ' * recalibrate}the gate, "
            "until the next update."
        )
    judged = held_out.get(VALID, left_over)
    gate = Gate(earlier_periods(state, summary), pipeline.with_events(rows, VALID), judged, force)
    state.lineage, state.held_out = state.lineage.with_data(ledger, rows), left_over
    return Run(
        state, settings, pipeline, data.rows, stages, Results(settings.metric),
        planned=sum(map(len, passes)), keep="banks", recalibrate=recalibrate,
        trim=lambda grown: grown.trimmed(rows, vocabulary), gate=gate,
    )  # fmt: skip


def _newest(rows: Rows, settings: DataSettings, recalibrate: bool) -> NDArray[np.bool_] | None:
    """The rows to hold out. The gate alone needs few, and none if they would be too few."""
    share = settings.split.valid
    if not recalibrate:
        share = min(share, _MOST_FOR_THE_GATE / len(rows)) * (share * len(rows) >= FEWEST_ROWS)
    wanted = settings.split.model_copy(update={"valid": share, "test": 0, "method": "auto"})
    chosen = split(rows, wanted, Notices())[0] == VALID
    return chosen if chosen.any() else None


def _overruled(trial: StoredTrial, given: Collection[str]) -> StoredTrial:
    """What the user gives for this update takes the place of what `auto` chose."""
    names = {key.split(".")[1] for key in given if key.startswith("embeddings.")}
    if names & _DECAYS:
        names |= _DECAYS
    remedies = {name: each for name, each in trial.remedies.items() if name not in names}
    return trial.model_copy(update={"remedies": remedies})
