"""What can be known to go wrong before the first pass."""

import numpy as np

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
from reclick.errors import InputError
from reclick.model.parts import Parts
from reclick.training.settings import TrainingSettings

_ROWS_TRIED_FIRST = 100_000


def check_run(parts: Parts, prepared: Prepared, settings: TrainingSettings) -> None:
    _check_users(parts, prepared.rows[TRAIN], prepared.notices)
    if settings.epochs:
        check_warm_up(parts, settings.epochs)
    valid = prepared.samples.get(VALID)
    if valid is None:
        if settings.epochs is None and settings.schedule != "meda-incremental":
            each = " for each member" * (settings.ensemble > 1)
            prepared.notices.warn(
                f"With no validation rows, one pass is trained{each}, and nothing checks it."
            )
        return

    def flaw(samples: Samples) -> str | None:
        # Whether a metric is defined does not depend on the scores.
        reasons: dict[str, str] = parts.measure(samples, np.full(len(samples), 0.5))["undefined"]
        return reasons.get(settings.metric)

    if flaw(valid.head(_ROWS_TRIED_FIRST)) and (reason := flaw(valid)):
        raise InputError(
            f"{settings.metric} cannot pick the best pass: on the validation rows it is undefined, "
            f"because {reason}. Choose another --metric, or other validation rows."
        )


def check_warm_up(parts: Parts, passes: int) -> None:
    if parts.loss.is_warming_up(passes):
        raise InputError(
            f"All {passes} passes would be warm-up. Run more, or lower loss.bce_warmup."
        )


def check_update(parts: Parts, rows: Rows, notices: Notices, force: bool) -> None:
    _check_users(parts, rows, notices)
    before, now = parts.lineage.latest, latest_time(rows)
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


def latest_time(rows: Rows) -> int | None:
    return rows.latest if rows.schema.name_of("time") else None


def _check_users(parts: Parts, rows: Rows, notices: Notices) -> None:
    loss = parts.settings.loss.name
    if parts.loss.meaning != "ranking" or rows.needs_negatives:
        return
    users = rows.codes("user")
    if users is None:
        raise InputError(
            f"{loss} compares the rows of each user, and this data has no user column. "
            "Name one with --user (a request or query ID will do), or use --loss bce."
        )
    mixed, one_class = count_users(users, rows.positive)
    if not mixed:
        raise InputError(
            f"{loss} compares the rows of each user, and no user has both classes. "
            "Give more rows, name another column with --user, or use --loss bce."
        )
    if one_class:
        notices.note(
            f"{loss} skips {one_class:,} of {mixed + one_class:,} users, whose rows have one class."
        )
