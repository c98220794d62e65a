"""Turning whatever the user points at into chunks: files, folders, globs and frames."""

import io
import os
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import polars as pl

from reclick.data.io import schema_sample
from reclick.data.io.files import File, Spooled, file_at
from reclick.data.io.layouts import FORMATS, companions_of, format_of
from reclick.data.io.layouts.generic import PLAIN
from reclick.data.io.lookups import Lookup, joined
from reclick.data.io.nested import Unpacking
from reclick.data.io.paths import files_in, partitions, passed_over, paths_of
from reclick.data.io.readers import ReadState, reader_of
from reclick.data.io.readers.arrow import FrameReader, are_records, as_polars
from reclick.data.io.recording import Recording
from reclick.data.io.remote import Download, is_url
from reclick.data.io.row_filter import RowFilter
from reclick.data.io.settings import ReadSettings
from reclick.data.parse.chunk import Chunk, Origin, concatenate
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import ColumnSettings, Schema
from reclick.errors import InputError


class ArrowStream(Protocol):
    """A Polars, pandas or Arrow frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Records: TypeAlias = Sequence[Mapping[str, Any]]
OneSource: TypeAlias = str | os.PathLike[str] | pl.LazyFrame | ArrowStream | Records
Source: TypeAlias = OneSource | Sequence[OneSource]


def is_frame(given: object) -> bool:
    return isinstance(given, pl.LazyFrame) or hasattr(given, "columns")


def is_file_or_frame(given: object) -> bool:
    return isinstance(given, str | os.PathLike) or is_frame(given)


def each(source: Source | None) -> list[OneSource]:
    if source is None:
        return []
    parts: Any = source
    is_one = isinstance(source, str) or not isinstance(source, Sequence) or are_records(source)
    return [parts] if is_one else list(parts)


def chunks(
    source: Source,
    settings: ReadSettings | None = None,
    notices: Notices | None = None,
    *,
    schema: Schema | None = None,
    to_score: bool = False,
    lookups: Sequence[Lookup] = (),
) -> Iterator[Chunk]:
    """Everything that `source` names, in order, as chunks of bounded size with the same columns.

    `schema` is that of training. With `to_score`, no row is dropped and an empty source is fine.
    """
    state = ReadState(settings or ReadSettings(), notices or Notices(), to_score)
    if schema is not None:
        state.format, state.label = schema.format, schema.name_of("label")
        state.columns = [column.name for column in schema.read]
    chunks = joined(_chunks(each(rereadable(source)), state), lookups, state.notices)
    yield from RowFilter(state, schema, state.notices).chunks(chunks)


def read(
    source: Source,
    settings: ReadSettings | None = None,
    notices: Notices | None = None,
    *,
    schema: Schema | None = None,
    to_score: bool = False,
) -> Chunk:
    """The whole source as one chunk."""
    return concatenate(list(chunks(source, settings, notices, schema=schema, to_score=to_score)))


class TrainingSource:
    """A source to train on: first a `sample` to infer the schema from, then all its `chunks`."""

    def __init__(
        self, source: Source, settings: ReadSettings, notices: Notices, stated: ColumnSettings
    ) -> None:
        self._source, self._state = rereadable(source), ReadState(settings, notices, stated=stated)
        self._recording = Recording()

    def sample(self) -> Chunk:
        """All of a small source, and an even share of a large one."""
        chunks = self._recording.of(_chunks(each(self._source), self._state))
        return schema_sample.sample(RowFilter(self._state, None, Notices()).chunks(chunks))

    def chunks(self, schema: Schema, lookups: Sequence[Lookup] = ()) -> Iterator[Chunk]:
        state = self._state
        if self._recording.is_whole:
            again = joined(self._recording.again(), lookups, state.notices)
            return RowFilter(state, schema, state.notices).chunks(again)
        return chunks(self._source, state.settings, state.notices, schema=schema, lookups=lookups)


def tables(
    join: Source | None,
    settings: ReadSettings | None = None,
    notices: Notices | None = None,
    *,
    logs: Sequence[Source | None] = (),
) -> list[Chunk]:
    """The tables to join: those given, and those that the format of `logs` keeps beside them."""
    settings, notices = settings or ReadSettings(), notices or Notices()
    found = [read(source, settings.for_tables(), notices) for source in each(join)]
    repeating = {format.name for format in FORMATS if format.repeats_keys}
    found = [_first_rows(t, notices) if t.format in repeating else t for t in found]
    given = {Path(name).resolve() for table in found for name, _ in table.origins}
    # Each split may have its own copy of a table, with the rows that it needs.
    by_name: dict[str, list[os.PathLike[str]]] = {}
    for log in (part for source in logs for part in each(source)):
        for path in _companions(log, settings):
            if path.resolve() not in given:
                given.add(path.resolve())
                named = log.beside(path) if isinstance(log, Download) else path
                by_name.setdefault(path.name, []).append(named)
    for paths in by_name.values():
        table = read(paths, settings.for_tables(), notices)
        found.append(_first_rows(table, Notices()) if len(paths) > 1 else table)
        notices.note(f"{paths[0]} is joined too, unless you pass --set read.companions=false.")
    return found


def files(source: Source | None, settings: ReadSettings | None = None) -> list[Path]:
    """Every file on the disk that reading `source` may touch."""
    found = _paths(source)
    if settings is None or settings.companions:
        found += [table for path in found for table in companions_of(path)]
    return list(dict.fromkeys(file.path for path in found if (file := file_at(path))))


def rereadable(source: Source) -> Source:
    """`source`, with a copy in place of whatever is remote, or can be read only once."""
    parts = [_rereadable(part) for part in each(source)]
    return parts[0] if len(parts) == 1 else parts


def _rereadable(part: OneSource) -> OneSource:
    if isinstance(part, str | os.PathLike):
        if is_url(part):
            return Download(str(part))
        if part == "-":
            stream = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode())
            return Spooled(stream, "standard input")
        if os.path.exists(part) and stat.S_ISFIFO(Path(part).stat().st_mode):  # noqa: PTH110
            with Path(part).open("rb") as pipe:
                return Spooled(pipe, str(part))
        return part
    return part if isinstance(part, pl.LazyFrame) or hasattr(part, "shape") else as_polars(part)


def _chunks(parts: list[OneSource], state: ReadState) -> Iterator[Chunk]:
    """Each file's chunks, with the columns of the first file."""
    if not parts:
        raise InputError("No data was given. Name a file, a folder or a glob, or pass a frame.")
    inputs = [
        found
        for part in parts
        for found in (files_in(part) if isinstance(part, str | os.PathLike) else [part])
    ]
    origins = tuple(Origin(i.name if isinstance(i, File) else "the frame") for i in inputs)
    name = str(parts[0]) if isinstance(parts[0], str | os.PathLike) else "the frame"
    name = name if len(parts) == 1 else f"{name} and {len(parts) - 1} more"
    for part in parts:
        if isinstance(part, str | os.PathLike) and (others := passed_over(part)):
            shown = ", ".join(map(str, others[:3])) + ", ..." * (len(others) > 3)
            state.notices.note(f"Not read in {part}: {shown}. To read them too, give a glob.")
    first = None
    for at, one in enumerate(inputs):
        reader = reader_of(one, state) if isinstance(one, File) else FrameReader(one, state)
        folders = partitions(one) if isinstance(one, File) else {}
        state.columns = [column for column in state.columns if column not in folders]
        stated = one.columns if isinstance(one, File) else ()
        evolved = [c for c in stated if c not in folders and c not in reader.columns]
        format = format_of(reader)
        for chunk in _unpacked(format.read(reader), state, format.name in (*PLAIN, "fuxictr")):
            state.check_width(reader.name, chunk.frame.width)
            if state.format is None:
                state.format, state.columns = format.name, chunk.frame.columns
            added = [
                pl.lit(v, pl.String).alias(k) for k, v in folders.items() if k not in chunk.frame
            ]
            added += [pl.lit(None).alias(c) for c in evolved]
            chunk = replace(chunk, frame=chunk.frame.with_columns(added) if added else chunk.frame)
            if first is None:
                first = replace(
                    chunk.take(slice(0, 0)),
                    format=format.name,
                    hints=(*format.roles(reader), *chunk.hints),
                    time_format=format.time_format,
                    skips_broken=state.settings.skip_broken,
                    comma=state.settings.comma,
                )
            if origins[at] != chunk.origins[0]:
                origins = (*origins[:at], chunk.origins[0], *origins[at + 1 :])
            frame, files = _like(chunk, first), chunk.files + at
            yield replace(
                first, frame=frame, name=name, origins=origins, files=files, lines=chunk.lines
            )


def _unpacked(chunks: Iterator[Chunk], state: ReadState, may_nest: bool) -> Iterator[Chunk]:
    """One row for each event, where a file keeps them in lists. Its first chunk decides."""
    unpacking = None
    for at, chunk in enumerate(chunks):
        if may_nest and not at:
            if state.format is not None:
                unpacking = Unpacking.as_trained(chunk, state.columns)
            elif state.stated and (unpacking := Unpacking.inferred(chunk, state.stated)):
                state.notices.note(f"Each record in {unpacking.name!r} is read as a row.")
        if unpacking is not None:
            hints = tuple(unpacking.hints(chunk.frame.columns))
            chunk = replace(unpacking.rows(chunk, state.to_score), hints=hints)
        yield chunk


def _like(chunk: Chunk, first: Chunk) -> pl.DataFrame:
    if chunk.frame.columns == first.frame.columns:
        return chunk.frame
    wider = chunk.frame.width > first.frame.width
    for one, other in [(chunk, first), *[(first, chunk)] * wider]:
        if absent := [column for column in other.frame.columns if not one.find(column)]:
            raise InputError(
                f"{one.name} has no column {absent[0]!r}, but {other.name} has. Files that are "
                "read together must agree. If one is a table of users or items, give the log "
                "alone by that name, and the table with --join."
            )
    return pl.DataFrame(chunk.frame[str(chunk.find(c))].alias(c) for c in first.frame.columns)


def _paths(source: Source | None) -> list[Path]:
    named = [part for part in each(source) if isinstance(part, str | os.PathLike) and part != "-"]
    return [path for part in named if not is_url(part) for path in paths_of(part)]


def _companions(log: OneSource, settings: ReadSettings) -> Iterator[Path]:
    for path in _paths(log) if settings.companions else ():
        if companions_of(path):
            reader = reader_of(files_in(path)[0], ReadState(settings, Notices(), format=""))
            yield from companions_of(path, (format_of(reader),))


def _first_rows(chunk: Chunk, notices: Notices) -> Chunk:
    """The first row for each key, which is the first column."""
    key = chunk.frame.to_series()
    is_first = key.is_first_distinct().to_numpy()
    if not is_first.all():
        notices.note(
            f"{chunk.name}: {(~is_first).sum():,} rows that repeat their {key.name} are left out."
        )
    return chunk.filter(is_first)
