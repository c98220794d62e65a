"""Holding out validation and test rows."""

from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from reclick.config import Config
from reclick.data.notices import Notices
from reclick.data.rows import Rows
from reclick.data.values import codes
from reclick.errors import InputError

TRAIN, VALID, TEST = 0, 1, 2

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
    method, timed = settings.method, not rows.times.has_nulls()
    if method == "time" and not timed:
        raise InputError("A split by time needs a time column. Name it with --time.")
    if method == "last" and (rows.get("user") is None or not timed):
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
    parts = _at_random(rows, shares, settings.seed)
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
    kept = _at_random(rows, {VALID: 0, TEST: 1 - settings.train_share}, settings.seed) == TRAIN
    if not kept.any():
        raise InputError(
            f"split.train_share={settings.train_share:g} keeps none of the {len(rows):,} training "
            "rows. Raise it."
        )
    return rows.filter(kept)


def _by_time(rows: Rows, shares: dict[int, float]) -> Parts:
    moments = rows.moments()
    # The middle of each run of equal times decides, so that none is cut in two.
    return _cut((moments.rank("average").to_numpy() - 0.5) / len(rows), shares)


def _by_last_events(rows: Rows, shares: dict[int, float]) -> Parts:
    frame = pl.DataFrame({"user": rows.codes("user"), "time": rows.moments()})
    age, moments = (
        frame.select(
            age=pl.col("time").rank("dense", descending=True).over("user"),
            moments=pl.col("time").n_unique().over("user"),
        )
        .to_numpy()
        .T
    )
    wanted = [part for part in (TEST, VALID) if shares[part]]
    parts = np.zeros(len(rows), np.int8)
    for place, part in enumerate(wanted, start=1):
        parts[(age == place) & (moments > len(wanted))] = part
    return parts


def _at_random(rows: Rows, shares: dict[int, float], seed: int) -> Parts:
    """Whole requests, those with a positive and those without each in proportion."""
    requests = codes(pl.Series(rows.requests()))
    has_positive = np.bincount(requests, rows.positive) > 0
    random = np.random.default_rng(seed)
    place = np.empty(len(has_positive))
    for members in (np.flatnonzero(has_positive), np.flatnonzero(~has_positive)):
        place[members] = (random.permutation(len(members)) + 0.5) / max(len(members), 1)
    return _cut(place[requests], shares)


def _cut(place: NDArray[np.float64], shares: dict[int, float]) -> Parts:
    edges = [1 - shares[VALID] - shares[TEST], 1 - shares[TEST]]
    return np.searchsorted(edges, place).astype(np.int8)


def _flaw(rows: Rows, parts: Parts, shares: dict[int, float]) -> str | None:
    assert rows.labels is not None
    labels = rows.labels.to_numpy()
    for part, name in ((TRAIN, "training"), (VALID, "validation"), (TEST, "test")):
        members = labels[parts == part]
        if part != TRAIN and not shares[part]:
            continue
        if len(members) < _FEWEST_HELD_OUT:
            return f"{len(members)} {name} row{'' if len(members) == 1 else 's'}"
        if not rows.needs_negatives and np.ptp(members) == 0:
            return f"{name} rows of one class"
    return None
