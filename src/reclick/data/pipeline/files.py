"""A pipeline as JSON and Parquet, the same way in a model folder and in an export."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import PositiveInt

from reclick.config import Config
from reclick.data.features import FEATURES
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.roles import Entity, Schema
from reclick.data.state.encoder import Encoder, Transforms
from reclick.data.state.events import EventLog
from reclick.data.state.settings import DataSettings
from reclick.data.state.tables import AttributeTable
from reclick.data.state.vocabulary import Vocabulary
from reclick.data.store.rows import Rows
from reclick.forks import check_not_forked

FrameReader = Callable[[str], pl.DataFrame]
"""Gives the content of a Parquet file by its name."""


class StoredPipeline(Config):
    """What goes into JSON. No file is named after a column, since a name may be any text."""

    columns: Schema
    data: DataSettings
    transforms: Transforms
    period: int
    vocabularies: tuple[str, ...]
    """The column that owns each vocabulary-N.parquet."""
    tables: tuple[Entity, ...]
    has_events: bool
    has_held_out: bool
    pieces: dict[str, PositiveInt] = {}  # noqa: RUF012
    """Into how many files the events, held-out rows and features are cut, if more than one."""
    features: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    """What each feature with state of its own has saved."""
    muted: bool = False

    def read_pipeline(self, frame: FrameReader) -> Pipeline:
        check_not_forked()
        vocabularies = {
            name: Vocabulary.from_stored(frame(f"vocabulary-{at}.parquet"))
            for at, name in enumerate(self.vocabularies)
        }
        return Pipeline(
            self.columns,
            self.data,
            Encoder(vocabularies, self.transforms, self.period),
            tables={e: AttributeTable.of(frame(f"{e}s.parquet")) for e in self.tables},
            log=EventLog.from_stored(self._read("events", frame)) if self.has_events else None,
            muted=self.muted,
            features={
                name: feature
                for name, kind in FEATURES.items()
                if (
                    feature := kind.load(
                        self.features.get(name), self._read(name, frame), self.columns
                    )
                )
            },
        )

    def read_held_out(self, frame: FrameReader) -> Rows | None:
        if not self.has_held_out:
            return None
        return Rows.from_stored(self._read("held-out", frame), self.columns)

    def _read(self, name: str, frame: FrameReader) -> Iterator[pl.DataFrame]:
        return (frame(_piece_name(name, at)) for at in range(self.pieces.get(name, 1)))


def write_pipeline(
    pipeline: Pipeline, folder: Path, held_out: Rows | None = None
) -> StoredPipeline:
    carry, encoder = pipeline.settings.carry, pipeline.encoder
    saved = {name: feature.save() for name, feature in pipeline.features.items()}
    frames = {name: each.frames for name, each in saved.items() if each} | {
        name: rows.stored()
        for name, rows in {"events": pipeline.log, "held-out": held_out}.items()
        if carry and rows is not None
    }
    pieces = {name: _write_pieces(each, folder, name) for name, each in frames.items()}
    tables = pipeline.tables if carry else {}
    for entity, table in tables.items():
        _write_pieces([table.frame], folder, f"{entity}s")
    for at, vocabulary in enumerate(encoder.vocabularies.values()):
        _write_pieces([vocabulary.stored], folder, f"vocabulary-{at}")
    return StoredPipeline(
        columns=pipeline.schema,
        data=pipeline.settings,
        transforms=encoder.transforms,
        period=encoder.period,
        vocabularies=tuple(encoder.vocabularies),
        tables=tuple(tables),
        muted=pipeline.muted,
        has_events="events" in pieces,
        has_held_out="held-out" in pieces,
        pieces={name: count for name, count in pieces.items() if count > 1},
        features={name: each.facts for name, each in saved.items() if each},
    )


def _write_pieces(frames: Iterable[pl.DataFrame], folder: Path, name: str) -> int:
    at = -1
    for at, frame in enumerate(frames):
        frame.rechunk().write_parquet(folder / _piece_name(name, at))
    return at + 1


def _piece_name(name: str, at: int) -> str:
    return f"{name}-{at}.parquet" if at else f"{name}.parquet"


def migrated(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """The JSON of a `StoredPipeline` of an earlier format version, as of the present one."""
    if version >= 3:
        return stored
    # Its vocabularies hold the IDs as its release read them.
    columns = [column | {"as_written": True} for column in stored["columns"]["columns"]]
    return stored | {"columns": stored["columns"] | {"columns": columns}}
