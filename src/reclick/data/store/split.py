"""Holding out validation and test rows."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_group, changes
from reclick.config import Config
from reclick.data.schema.notices import Notices
from reclick.data.store.repeats import alike_but_for_counts, copies
from reclick.data.store.rows import Rows
from reclick.errors import InputError

TRAIN, VALID, TEST = 0, 1, 2
NEWER = 3
"""In place of a part, for the events that come with rows to score."""

_FEWEST_HELD_OUT = 10

Parts = NDArray[np.int8]
Share = Annotated[float, Field(ge=0, lt=1)]


class SplitSettings(Config):
    method: Literal["auto", "time", "last", "random"] = "auto"
    """`last` holds out each user's last moments. `auto` is `time` if it can, else `random`."""
    valid: Share = 0.1
    """The share of rows for validation."""
    test: Share = 0.1
    """The share of rows for the test."""
    train_share: float = Field(1.0, gt=0, le=1)
    """The share of the training rows to train on, drawn as whole requests."""
    seed: NonNegativeInt = 0
    """Fixes a random split and the held-out negatives, whatever the training seed."""

    @model_validator(mode="after")
    def _leaves_rows_to_train_on(self) -> Self:
        if self.valid + self.test >= 1:
            raise ValueError("split.valid and split.test must add up to less than 1")
        return self


def split(rows: Rows, settings: SplitSettings, notices: Notices) -> tuple[Parts, str]:
    """The part that each row belongs to, and how that was decided."""
    shares = {VALID: settings.valid, TEST: settings.test}
    nothing_held_out = np.zeros(len(rows), np.int8), "none"
    if not any(shares.values()):
        return nothing_held_out
    method, timed = settings.method, rows.is_timed
    if method == "time" and not timed:
        raise InputError("A split by time needs a time column. Name it with --time.")
    if method == "last" and (not rows.has(rows.schema.name_of("user")) or not timed):
        raise InputError(
            "A split by each user's last event needs a user and an order. Name them with --user "
            "and --time, or state that the rows are oldest first with --set history.ordered=true."
        )
    ordered_flaw = None
    if method != "random" and timed:
        how = "by each user's last events" if method == "last" else "by time"
        parts = _by_last_events(rows, shares) if method == "last" else _by_time(rows, shares)
        if not (flaw := _flaw(rows, parts, shares)):
            return parts, how
        ordered_flaw = f"A split {how} would leave {flaw}, so the rows are split at random."
    together = _wholes(rows)
    if together is None and (together := copies(rows)) is not None:
        notices.note(
            f"{len(rows) - int(together.max()) - 1:,} rows repeat another row. Equal rows stay in "
            "one part of the split, so that no metric rewards a model for remembering them."
        )
    parts = _at_random(rows, together, shares, settings.seed)
    if flaw := _flaw(rows, parts, shares):
        notices.warn(f"There are too few rows to validate: a split would leave {flaw}.")
        return nothing_held_out
    if ordered_flaw:
        notices.warn(ordered_flaw)
    return parts, "at random"


def training_share(rows: Rows, settings: SplitSettings) -> Rows:
    """A larger share holds all the rows of a smaller one."""
    if settings.train_share == 1:
        return rows
    shares = {VALID: 0, TEST: 1 - settings.train_share}
    kept = _at_random(rows, _wholes(rows), shares, settings.seed) == TRAIN
    if not kept.any():
        raise InputError(
            f"split.train_share={settings.train_share:g} keeps none of the {len(rows):,} training "
            "rows. Raise it."
        )
    return rows.filter(kept)


def _wholes(rows: Rows) -> Indices | None:
    """What a random draw must not cut in two."""
    requests = rows.requests()
    return alike_but_for_counts(rows) if requests is None and rows.schema.impressions else requests


def _by_time(rows: Rows, shares: dict[int, float]) -> Parts:
    moments, count = rows.moments(), len(rows)
    in_order, parts = arrays.sorted_copy(moments), np.zeros(len(rows), np.int8)
    for edge in _edges(shares):
        at_edge = in_order[min(int(edge * count), count - 1)]
        # The middle of its run of equal times decides, so that none is cut in two.
        middle = (in_order.searchsorted(at_edge) + in_order.searchsorted(at_edge, "right")) / 2
        parts += moments >= at_edge if middle / count > edge else moments > at_edge
    return parts


def _by_last_events(rows: Rows, shares: dict[int, float]) -> Parts:
    users, moments = rows.ids("user"), rows.moments()
    order, offsets = by_group(users.codes, len(users.keys), moments)
    wanted = [part for part in (TEST, VALID) if shares[part]]
    parts = np.zeros(len(rows), np.int8)
    for some, at in arrays.spans(offsets):
        user = arrays.owners(offsets, some)
        opens = changes(user, moments[order[at]])
        counts = np.bincount(user[opens])
        age = np.cumsum(counts)[user] - np.cumsum(opens)
        for place, part in enumerate(wanted):
            parts[order[at][(age == place) & (counts[user] > len(wanted))]] = part
    return parts


def _at_random(rows: Rows, requests: Indices | None, shares: dict[int, float], seed: int) -> Parts:
    """Whole requests, those with a positive and those without each in proportion."""
    positive = rows.positive
    has_positive, occurs = positive, arrays.constant(len(rows), True, bool)
    if requests is not None:
        count = int(requests.max()) + 1
        has_positive, occurs = (arrays.tally(requests, count, e) > 0 for e in (positive, None))
    random, parts = np.random.default_rng(seed), np.zeros(len(has_positive), np.int8)
    for members in (has_positive, ~has_positive & occurs):
        assigned = _in_proportion(int(np.count_nonzero(members)), shares)
        random.shuffle(assigned)
        parts[members] = assigned
    return parts if requests is None else arrays.gather(parts, requests)


def _in_proportion(count: int, shares: dict[int, float]) -> Parts:
    def part_at(block: slice) -> Array:
        place = (np.arange(block.start, block.stop) + 0.5) / max(count, 1)
        return np.searchsorted(_edges(shares), place).astype(np.int8)

    return np.concatenate(list(map(part_at, arrays.blocks(count))))


def _edges(shares: dict[int, float]) -> list[float]:
    return [1 - shares[VALID] - shares[TEST], 1 - shares[TEST]]


def _flaw(rows: Rows, parts: Parts, shares: dict[int, float]) -> str | None:
    labels = np.asarray(rows.labels)
    for part, name in ((TRAIN, "training"), (VALID, "validation"), (TEST, "test")):
        if part != TRAIN and not shares[part]:
            continue
        members = parts == part
        if (count := np.count_nonzero(members)) < _FEWEST_HELD_OUT:
            return f"{count} {name} row{'' if count == 1 else 's'}"
        if not rows.needs_negatives and not (members & (labels != labels[members.argmax()])).any():
            return f"{name} rows of one class"
    return None
