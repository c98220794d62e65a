"""Setting up the first training of a model."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from reclick import arrays
from reclick.data import (
    TEST,
    TRAIN,
    VALID,
    Prepared,
    Rows,
    cut_periods,
    ledger_entries,
)
from reclick.errors import InputError
from reclick.losses.base import Meaning
from reclick.model.calibration import Calibration, CalibrationSettings
from reclick.model.devices import resolve_device
from reclick.model.settings import ModelSettings
from reclick.model.state import TrainingState
from reclick.training.plans.checks import check_run, check_warm_up
from reclick.training.results import Results
from reclick.training.run import Run
from reclick.training.schedules.auto import Search, stale_columns, thin_columns
from reclick.training.schedules.early_stop import until_done
from reclick.training.schedules.passes import Pass, incremental_passes, pretrains, repeated_passes
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Stage, period_stages


def plan_training(prepared: Prepared, model: ModelSettings, settings: TrainingSettings) -> Run:
    """Also checks that the run can work, and adds to the notices what the user should know."""
    state = TrainingState.blank(
        prepared.pipeline, model, resolve_device(settings.device), settings.bank_count
    )
    prepared = prepared.pairing_users() if state.loss.pairs_users else prepared
    pipeline, train = prepared.pipeline, prepared.samples[TRAIN]
    check_run(state, prepared, settings)
    losses = state.heads.losses
    state.calibration = Calibration.of(
        [_calibration(prepared, loss.meaning, settings.calibration) for loss in losses]
    )
    for at, loss in enumerate(losses):
        own = train.of_outcome(at)
        loss.fit(_in_float64(own.labels[:, 0]), _in_float64(own.weights))
    state.add_network(settings.seed)

    ledger, held_out = ledger_entries(prepared.whole, settings.periods), prepared.split_off
    if settings.refit and VALID in prepared.rows:
        ledger |= ledger_entries(prepared.rows[VALID], 1)
        has_test_rows = held_out is not None and len(held_out) > len(prepared.rows[VALID])
        held_out = prepared.rows.get(TEST) if has_test_rows else None
    catch_up, held_out = (held_out, None) if settings.catch_up else (None, held_out)
    if held_out is not None and not pipeline.settings.carry:
        prepared.notices.note(
            f"With carry=false the {len(held_out):,} held-out rows are not saved, "
            "so no update will train on them."
        )
    state.lineage, state.held_out = state.lineage.with_data(ledger, prepared.whole), held_out

    results = Results(settings.metric)
    run = partial(
        Run, state, settings, pipeline, prepared.rows,
        recalibrate=any(each.refit for each in state.calibration.each), catch_up=catch_up,
    )  # fmt: skip
    if settings.schedule == "meda-incremental":
        periods = cut_periods(prepared.rows[TRAIN], settings.periods)
        plans = incremental_passes(settings.select, len(state.banks), range(1, len(periods) + 1), 0)
        check_warm_up(state, count := sum(map(len, plans)))
        vocabulary = pipeline.settings.vocabulary
        stages = period_stages(
            pipeline.untrained(), periods, plans, _held_out(prepared), vocabulary
        )
        return run(stages, results, count, "banks")

    planned, search, refit, can_validate = settings.epochs, None, None, VALID in prepared.samples
    if planned is None and not can_validate:
        warm_up = len(list(itertools.takewhile(state.loss.is_warming_up, itertools.count(1))))
        planned = warm_up + settings.ensemble
    if settings.schedule == "auto" and can_validate:
        search = Search(
            results,
            settings,
            model.embeddings,
            thin_columns(pipeline),
            stale_columns(pipeline),
            bool(pipeline.own_widths),
            state.loss.alternatives,
        )
        passes = search.passes()
        # With up to two passes there is one trial, and no batch comes again.
        if (settings.epochs or math.inf) > 2:
            prepared = prepared.for_a_search(draws_ahead=not state.ranks.is_job)
    else:
        planned = planned and planned + pretrains(settings.schedule)
        passes = until_done(repeated_passes(settings.schedule), results, settings, planned)
    if settings.refit and can_validate:
        planned, refit = None, partial(_with_validation_rows, prepared)
    repeated = _stages(prepared, settings, passes)
    return run(repeated, results, planned, settings.keep, search=search, refit=refit)


def _calibration(
    prepared: Prepared, trains_for: Meaning, settings: CalibrationSettings
) -> Calibration:
    if trains_for == "value":
        if settings.method == "platt" or settings.negative_rate < 1:
            raise InputError("Calibration is for clicks, not for values. Drop its settings.")
        return Calibration(meaning="value")
    valid, sampled = prepared.rows.get(VALID), prepared.rows[TRAIN].needs_negatives
    needed = sampled or trains_for == "ranking"
    wanted = settings.method == "platt" or needed or settings.negative_rate < 1
    refit = wanted and settings.method != "none" and valid is not None

    meaning: Meaning = "probability"
    note = ""
    if valid is not None and refit and not valid.needs_negatives:
        note = "Scores are calibrated to the click rate of the validation rows."
    elif needed:
        meaning = "ranking"
        cause = "the negatives were sampled" if sampled else "a ranking loss was not calibrated"
        note = f"Scores are only a ranking, not click probabilities: {cause}."
    if settings.negative_rate < 1:
        note += (
            f" They are corrected for keeping {100 * settings.negative_rate:g}% of the negatives."
        )
    return Calibration(
        intercept=math.log(settings.negative_rate), refit=refit, meaning=meaning, note=note.strip()
    )


def _stages(prepared: Prepared, settings: TrainingSettings, passes: Iterator[Pass]) -> list[Stage]:
    pipeline, train = prepared.pipeline, prepared.rows[TRAIN]
    if not pretrains(settings.schedule):
        return [Stage(pipeline, passes, lambda: prepared.samples)]
    periods = cut_periods(train, settings.periods)
    first, *rest = (period.rows for period in (periods if periods[1:] else cut_periods(train, 2)))
    if not rest:
        raise InputError(f"{settings.schedule} needs two periods. Give rows of differing times.")
    held_out = _held_out(prepared)
    return [
        Stage(pipeline, plans, partial(pipeline.samples_by_part, {TRAIN: rows} | held_out))
        for rows, plans in ((first, itertools.islice(passes, 1)), (Rows.concat(rest), passes))
    ]


def _in_float64(values: arrays.Array) -> arrays.Array:
    if arrays.is_constant(values):
        return arrays.constant(len(values), values[0], np.float64)
    return arrays.computed(len(values), lambda at: values[at].astype(np.float64))


def _with_validation_rows(prepared: Prepared, passes: list[Pass]) -> Stage:
    train, valid = prepared.rows[TRAIN], prepared.rows[VALID]
    rows = Rows.concat([train, valid.filter(valid.positive) if train.needs_negatives else valid])
    start = prepared.pipeline
    pipeline = start.untrained().with_period(rows, start.settings.vocabulary)
    by_part = {TRAIN: rows} | {part: each for part, each in prepared.rows.items() if part == TEST}
    return Stage(pipeline, passes, partial(pipeline.samples_by_part, by_part))


def _held_out(prepared: Prepared) -> dict[int, Rows]:
    return {part: rows for part, rows in prepared.rows.items() if part != TRAIN}
