"""Typed rows, seen through their schema."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.fingerprint import row_hashes
from reclick.data.schema import Role, Schema
from reclick.data.table import stack
from reclick.data.values import codes


@dataclass(frozen=True)
class Rows:
    frame: pl.DataFrame
    schema: Schema
    labels: pl.Series | None
    """None for rows that are only to be scored. All 1 for events."""
    times: pl.Series
    """Microseconds, or a stated order; null where there is neither."""
    files: NDArray[np.int64]
    """The place of each row's file among `file_names`."""
    file_names: tuple[str, ...]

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

    def take(self, places: NDArray[np.int64]) -> "Rows":
        labels = None if self.labels is None else self.labels.gather(places)
        return replace(
            self,
            frame=self.frame[places],
            labels=labels,
            times=self.times.gather(places),
            files=self.files[places],
        )

    def filter(self, keep: NDArray[np.bool_]) -> "Rows":
        return self.take(np.flatnonzero(keep))

    def hashes(self) -> NDArray[np.uint64]:
        """One for each labelled row, from its content alone."""
        return row_hashes(self.stored.select("label")) * np.uint64(3) + row_hashes(self.frame)

    @property
    def stored(self) -> pl.DataFrame:
        """Labelled rows as one frame. The user's columns are nested, so no name can clash."""
        return pl.DataFrame(
            {"label": self.labels, "time": self.times, "row": self.frame.to_struct()}
        )

    @classmethod
    def from_stored(cls, stored: pl.DataFrame, schema: Schema) -> "Rows":
        files = np.zeros(len(stored), np.int64)
        return cls(
            stored["row"].struct.unnest(),
            schema,
            stored["label"],
            stored["time"],
            files,
            ("held-out rows",),
        )

    @classmethod
    def concat(cls, parts: list["Rows"]) -> "Rows":
        """Labelled rows end to end. An attribute that some lack is null there."""
        names = dict.fromkeys(name for part in parts for name in part.frame.columns)
        columns = [
            stack(
                [p.frame.get_column(n, default=pl.repeat(None, len(p), eager=True)) for p in parts]
            ).alias(n)
            for n in names
        ]
        stored = pl.concat(part.stored.drop("row") for part in parts)
        return cls.from_stored(
            stored.with_columns(row=pl.DataFrame(columns).to_struct()), parts[0].schema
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
