"""What can be known to go wrong before the first pass."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from reclick import extras
from reclick.data import (
    CALENDAR_TIMES_FROM,
    TRAIN,
    VALID,
    Notices,
    Prepared,
    Rows,
    Samples,
    count_users,
)
from reclick.errors import InputError, suggest
from reclick.evaluation.evidence import measure
from reclick.metrics import CATALOGUE_METRICS
from reclick.model.state import TrainingState
from reclick.ranks import current
from reclick.recommendation.next_period import NextPeriod
from reclick.training.settings import TrainingSettings

_ROWS_TRIED_FIRST = 100_000
_NOT_UNDER_TORCHRUN: dict[str, tuple[Callable[[Any], Any], str, str]] = {
    "embeddings.optimizer": (lambda v: v == "adam", "FBGEMM has no fused Adam for CPUs", "adagrad"),
    "embeddings.engine": (lambda v: v == "torch", "TorchRec is the engine", "auto"),
    "embeddings.mapped": (bool, "the shards lie in memory", "false"),
    "embeddings.batch_l2": (bool, "the fused optimiser has no such term", "0"),
    "device": (lambda v: v.startswith("cuda:"), "each rank takes its own GPU", "cuda"),
}
"""For each setting: which values are refused, why, and what to use instead."""


def check_torchrun(settings: Mapping[str, Any], is_update: bool = False) -> None:
    """`settings` go by their full names."""
    if not current().is_job:
        return
    extras.require("distributed", by="Training under torchrun")
    for name, (is_refused, why, instead) in _NOT_UNDER_TORCHRUN.items():
        if not is_refused(settings[name]):
            continue
        advice = f"Add --set {name}={instead}, or run without torchrun."
        if is_update and name in ("embeddings.optimizer", "embeddings.engine"):
            advice = "This model was trained with it, so update it without torchrun."
        elif settings["preset"] and name == "embeddings.optimizer":
            advice = f"--preset {settings['preset']} asks for it. {advice}"
        value = str(settings[name]).lower()
        raise InputError(f"{name}={value} cannot run under torchrun: {why}. {advice}")


def check_run(state: TrainingState, prepared: Prepared, settings: TrainingSettings) -> None:
    _check_outcomes(state)
    _check_pairs(state, prepared.rows[TRAIN], prepared.notices)
    _check_tables_named(state)
    if settings.epochs:
        check_warm_up(state, settings.epochs)
    valid = prepared.samples.get(VALID)
    if valid is None:
        if settings.epochs is None and settings.schedule != "meda-incremental":
            each = " for each member" * (settings.ensemble > 1)
            prepared.notices.warn(
                f"With no validation rows, one pass is trained{each}, and nothing checks it."
            )
        return

    if settings.metric in CATALOGUE_METRICS:
        if isinstance(why := NextPeriod.held_out(prepared.pipeline, prepared.rows[VALID]), str):
            raise InputError(
                f"{settings.metric} needs a timed event log whose validation rows are a later "
                f"period, and here {why}. Choose another --metric, such as auc."
            )
        return

    def flaw(samples: Samples) -> str | None:
        # Whether a metric is defined does not depend on the scores.
        metrics = measure(state.pipeline, samples, np.full(len(samples), 0.5), outcome=0)
        reasons: dict[str, str] = metrics["undefined"]
        return reasons.get(settings.metric)

    if flaw(valid.head(_ROWS_TRIED_FIRST)) and (reason := flaw(valid)):
        raise InputError(
            f"{settings.metric} cannot pick the best pass: on the validation rows it is undefined, "
            f"because {reason}. Choose another --metric, or other validation rows."
        )


def check_warm_up(state: TrainingState, passes: int) -> None:
    if state.loss.is_warming_up(passes):
        raise InputError(
            f"All {passes} passes would be warm-up. Run more, or lower loss.bce_warmup."
        )


def check_update(state: TrainingState, rows: Rows, notices: Notices, force: bool) -> None:
    _check_tables_named(state)
    _check_pairs(state, rows, notices)
    before, now = state.lineage.latest, rows.latest if rows.schema.name_of("time") else None
    if before is None or now is None:
        return
    if (before >= CALENDAR_TIMES_FROM) != (now >= CALENDAR_TIMES_FROM):
        raise InputError(
            f"Column {rows.schema.name_of('time')!r} has changed its type: dates in one period, "
            "and small numbers in another. Write it as before, or train a new model."
        )
    if not force and (share := (rows.times < before).mean()) > 0.2:
        notices.warn(
            f"{share:.0%} of the new rows are older than data that the model was trained on. "
            "If they repeat it, `reclick rollback` undoes this update."
        )


def _check_outcomes(state: TrainingState) -> None:
    heads, outcomes = state.heads, state.pipeline.schema.outcomes
    for at in heads.parents_first if outcomes else ():
        name, loss, parent = outcomes[at].name, heads.losses[at], heads.parents[at]
        if at and loss.meaning == "ranking":
            raise InputError(
                f"Only the first outcome can have a ranking loss. Put {name!r} first in --label, "
                f"and pass --loss {loss.settings.name}."
            )
        if at and (loss.meaning == "value") != outcomes[at].real:
            raise InputError(f"{loss.settings.name} does not suit {name!r}. Drop its setting.")
        if parent is not None and {loss.outputs[0], heads.losses[parent].outputs[0]} != {"logit"}:
            raise InputError(
                f"outcomes.after.{name} multiplies two chances, and mse gives none. "
                "Use ziln for the value, or drop the setting."
            )
    if outcomes and not any(heads.weights):
        raise InputError("Every outcome has weight 0. Give one a larger weight.")


def _check_tables_named(state: TrainingState) -> None:
    embeddings, tables = state.settings.embeddings, state.pipeline.encoder.sizes
    for setting, names in (("strengths", embeddings.strengths), ("muted", embeddings.muted)):
        for name in (name for name in names if name not in tables):
            raise InputError(
                f"embeddings.{setting} names {name!r}, which is no column with a table of its own. "
                + suggest(name, tables)
            )


def _check_pairs(state: TrainingState, rows: Rows, notices: Notices) -> None:
    if state.loss.meaning != "ranking":
        return
    loss, within = state.settings.loss.name, state.loss.within
    lists = rows.requests() if within == "request" else rows.codes("user")
    flag = "--user" if within == "user" else "--set columns.group=COLUMN"
    if lists is None:
        raise InputError(
            f"{loss} compares the rows of each {within}, and this data has no {within} column. "
            f"Name one with {flag}{' (a request or query ID will do)' * (within == 'user')}, "
            "or use --loss bce."
        )
    if rows.needs_negatives:
        return
    mixed, one_class = count_users(lists, rows.positive)
    if not mixed:
        raise InputError(
            f"{loss} compares the rows of each {within}, and no {within} has both classes. "
            f"Give more rows, name another column with {flag}, or use --loss bce."
        )
    if one_class:
        notices.note(
            f"{loss} skips {one_class:,} of {mixed + one_class:,} {within}s, "
            "whose rows have one class."
        )
