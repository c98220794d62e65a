"""The log of positive events, from which histories are cut."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from reclick.config import Config, Names
from reclick.data.kernels import search_slices
from reclick.data.table import stack
from reclick.data.values import as_ids, index_of

BUILT_LENGTH = 50

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> Any:
    match = re.fullmatch(r"([\d.]+)\s*([smhd])", value) if isinstance(value, str) else None
    return float(match[1]) * _SECONDS[match[2]] if match else value


class HistorySettings(Config):
    length: int | None = Field(None, ge=0, le=1_000_000)
    """How many of the newest events a history keeps; 0 for none. Unset: 50 built, all given."""
    lag: Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=1e12)] = 0
    """How old an event must be to enter a history, in seconds or as in 30m, 6h or 1d."""
    ordered: bool = False
    """Whether a log without times is oldest first."""
    columns: Names | None = None
    """The item's categories that built histories hold. Unset: the two with the most values."""


@dataclass(frozen=True)
class EventLog:
    """Events by user, oldest first: `user`, `item`, `time`, and `part`, which is 0 for training."""

    frame: pl.DataFrame

    @classmethod
    def of(cls, parts: list[pl.DataFrame]) -> "EventLog":
        columns = {name: stack([part[name] for part in parts]) for name in parts[0].columns}
        ids = {name: as_ids(columns[name]) for name in ("user", "item")}
        frame = pl.DataFrame(columns | ids).drop_nulls(["user", "item"])
        return cls(frame.sort("user", "time", nulls_last=True, maintain_order=True))

    def up_to(self, part: int) -> "EventLog":
        return EventLog(self.frame.filter(pl.col("part") <= part))

    def extended(self, newer: pl.DataFrame) -> "EventLog":
        """This log and the `newer` events. One that it has already takes the earlier part."""
        both = EventLog.of([self.frame.with_columns(new=False), newer.with_columns(new=True)]).frame
        # Sorted by user and time, the few moments that both have are cheap to find.
        moment = (
            pl.col("user").ne_missing(pl.col("user").shift())
            | pl.col("time").ne_missing(pl.col("time").shift())
        ).cum_sum()
        both = both.with_row_index("at").with_columns(moment=moment)
        shared = both.filter(pl.col("moment").is_in(pl.col("moment").filter("new").implode()))
        shared = shared.with_columns(
            pl.col("part").min().over("moment", "item"),
            known=(~pl.col("new")).any().over("moment", "item"),
        )
        part = both["part"].clone().scatter(shared["at"], shared["part"])
        doubles = shared.filter("new", "known")["at"]
        both = both.with_columns(part).filter(~pl.col("at").is_in(doubles.implode()))
        return EventLog(both.drop("at", "new", "moment"))

    def trimmed(self, length: int, start: int | None) -> "EventLog":
        """The events from `start` on, and each user's last `length` before it."""
        old = pl.col("time").is_null() | (pl.col("time") < start if start is not None else True)
        later_old = old.cum_sum(reverse=True).over("user")
        return EventLog(self.frame.filter(~old | (later_old <= length)))

    @cached_property
    def timed(self) -> pl.DataFrame:
        """The events that can enter a history. The positions of `before` point into these."""
        return self.frame.drop_nulls("time")

    @cached_property
    def latest(self) -> int:
        return int(self.timed["time"].to_numpy().max()) if len(self.timed) else 0

    @cached_property
    def _users(self) -> tuple[pl.Series, NDArray[np.int64]]:
        runs = self.timed["user"].rle().struct
        counts = runs.field("len").cast(pl.Int64).to_numpy()
        return runs.field("value"), np.concatenate([[0], np.cumsum(counts)])

    def before(
        self, users: pl.Series, times: pl.Series, settings: HistorySettings
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where each row's history starts and stops. A row without a time sees every event."""
        keys, offsets = self._users
        user = index_of(users, keys)
        first, end = np.where(user >= 0, offsets[user], 0), offsets[user + 1]
        limits = (times - round(settings.lag * 1e6)).fill_null(np.iinfo(np.int64).max).to_numpy()
        stops = search_slices(self.timed["time"].to_numpy(), first, end, limits)
        return np.maximum(first, stops - (settings.length or BUILT_LENGTH)), stops

    def has_repeats(self) -> bool:
        """Whether users come back to an item. A stray few in a thousand events do not count."""
        timed = not self.frame["time"].has_nulls()
        events = self.frame.n_unique(["user", "item", "time"]) if timed else self.frame.height
        return events - self.frame.n_unique(["user", "item"]) > 0.001 * events
