"""Setting up the update of a model with new periods."""

from collections.abc import Collection
from dataclasses import replace

from reclick.data import (
    TRAIN,
    VALID,
    Notices,
    UpdateData,
    VocabularySettings,
    cut_periods,
    ledger_entries,
    split,
)
from reclick.errors import AlreadyTrainedError
from reclick.model.state import StoredTrial, TrainingState
from reclick.training.plans.checks import check_update
from reclick.training.results import Results
from reclick.training.run import Run
from reclick.training.schedules.passes import incremental_passes
from reclick.training.settings import TrainingSettings
from reclick.training.stages import period_stages

_DECAYS = {"lazy_l2", "staleness"}


def plan_update(
    state: TrainingState,
    data: UpdateData,
    settings: TrainingSettings,
    vocabulary: VocabularySettings,
    given: Collection[str],
    force: bool,
) -> Run:
    """`state` is trained in place, so give a branch. `given` names the user's settings."""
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
    if recalibrate and VALID not in held_out and pipeline.settings.carry:
        wanted = pipeline.settings.split.model_copy(update={"test": 0, "method": "auto"})
        chosen = split(periods[-1].rows, wanted, Notices())[0] == VALID
        newest = chosen if chosen.any() else None
    stages = period_stages(pipeline, periods, passes, held_out, vocabulary, state.held_out, newest)
    left_over = None if newest is None else periods[-1].rows.filter(newest)
    if state.held_out is not None:
        data.notices.note(
            f"{len(state.held_out):,} rows that were held out last time are trained on now."
        )
    if left_over is not None:
        data.notices.note(
            f"{len(left_over):,} rows are held out for calibration, until the next update."
        )
    state.lineage, state.held_out = state.lineage.with_data(ledger, rows), left_over
    return Run(
        state, settings, pipeline, data.rows, stages, Results(settings.metric),
        planned=sum(map(len, passes)), keep="banks", recalibrate=recalibrate,
        trim=lambda grown: grown.trimmed(rows, vocabulary),
    )  # fmt: skip


def _overruled(trial: StoredTrial, given: Collection[str]) -> StoredTrial:
    """What the user gives for this update takes the place of what `auto` chose."""
    names = {key.split(".")[1] for key in given if key.startswith("embeddings.")}
    if names & _DECAYS:
        names |= _DECAYS
    remedies = {name: each for name, each in trial.remedies.items() if name not in names}
    return trial.model_copy(update={"remedies": remedies})
