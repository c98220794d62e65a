"""Typed rows, seen through their schema."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.schema import Role, Schema
from reclick.data.values import codes


@dataclass(frozen=True)
class Rows:
    frame: pl.DataFrame
    schema: Schema
    labels: pl.Series | None
    """None for rows that are only to be scored. All 1 for events."""
    times: pl.Series
    """Microseconds, or a stated order; null where there is neither."""

    def __len__(self) -> int:
        return self.frame.height

    def get(self, role: Role) -> pl.Series | None:
        name = self.schema.name_of(role)
        return self.frame[name] if name is not None and name in self.frame.columns else None

    def __getitem__(self, role: Role) -> pl.Series:
        values = self.get(role)
        if values is None:
            raise KeyError(role)
        return values

    def filter(self, keep: NDArray[np.bool_]) -> "Rows":
        mask = pl.Series(keep)
        labels = None if self.labels is None else self.labels.filter(mask)
        return replace(
            self, frame=self.frame.filter(mask), labels=labels, times=self.times.filter(mask)
        )

    @property
    def positive(self) -> NDArray[np.bool_]:
        return np.zeros(len(self), bool) if self.labels is None else (self.labels > 0).to_numpy()

    @property
    def needs_negatives(self) -> bool:
        return self.schema.events and self.labels is not None and bool((self.labels == 1).all())

    def codes(self, role: Role) -> NDArray[np.int64] | None:
        values = self.get(role)
        return None if values is None else codes(values)

    def requests(self) -> NDArray[np.int64]:
        """A code for each request or basket. A row outside any is a request of its own."""
        groups, users = self.codes("group"), self.codes("user")
        if groups is None:
            return np.arange(len(self))
        within_user = groups if users is None else groups * (len(self) + 1) + users + 1
        return codes(pl.Series(np.where(groups < 0, -1 - np.arange(len(self)), within_user)))

    def moments(self) -> pl.Series:
        """When each row's request began, so that a basket is never cut in two."""
        if self.get("group") is None:
            return self.times
        frame = pl.DataFrame({"time": self.times, "request": self.requests()})
        return frame.select(pl.col("time").min().over("request")).to_series()

    def events(self, part: int) -> pl.DataFrame:
        """The positive rows, as an event log stores them."""
        columns: dict[str, Any] = {"user": self["user"], "item": self["item"], "time": self.times}
        frame = pl.DataFrame(columns).with_columns(part=pl.lit(part, pl.Int8))
        return frame.filter(pl.Series(self.positive))
