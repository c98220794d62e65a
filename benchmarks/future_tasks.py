"""A task of future.py: a past to train on, the period after it, and the tables to join."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

OUTCOMES = ("click", "long_view", "like", "profile_enter")
_RARE_REPEATS = 0.01


@dataclass(frozen=True)
class Task:
    name: str
    past: pl.DataFrame
    future: pl.DataFrame
    tables: dict[str, pl.DataFrame]
    """By the column that each is joined on."""
    cut: datetime
    period: timedelta
    """How long the future lasts."""
    repeats: bool
    """Whether a user's past items may be recommended."""

    @classmethod
    def read(cls, folder: Path, labels: tuple[str, ...] = ("click",)) -> "Task":
        others = [name for name in OUTCOMES if name not in labels]
        facts = json.loads((folder / "task.json").read_text())
        past, future = (
            pl.read_parquet(folder / f"{part}.parquet").drop(others, strict=False)
            for part in ("past", "future")
        )
        files = {key: folder / f"{key}s.parquet" for key in ("item", "user")}
        tables = {key: pl.read_parquet(file) for key, file in files.items() if file.exists()}
        cut = datetime.fromisoformat(facts["cut"])
        period = timedelta(facts["days"]) if "days" in facts else future["time"].max() - cut
        repeats = facts.get("repeat_share", 1) >= _RARE_REPEATS
        return cls(folder.name, past, future, tables, cut, period, repeats)

    @property
    def users(self) -> pl.Series:
        """Those of the future."""
        return self.future["user"].unique().sort()
