"""Turning whatever the user points at into a table: files, folders, globs and frames."""

import glob
import gzip
import itertools
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from urllib.parse import unquote

import polars as pl

from reclick.data.delimited import read_delimited
from reclick.data.notices import Notices
from reclick.data.read_settings import ReadSettings
from reclick.data.reading import without_empty_rows
from reclick.data.schema import Schema
from reclick.data.table import Table, concatenate
from reclick.errors import InputError, first_line, suggest


class ArrowStream(Protocol):
    """A Polars, pandas or Arrow frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


OneSource: TypeAlias = str | os.PathLike[str] | pl.LazyFrame | ArrowStream
Source: TypeAlias = OneSource | Sequence[OneSource]

_DATA_FILE = re.compile(r".*\.(csv|tsv|parquet|pq)(\.gz)?$|part-\d+[^.]*(\.gz)?$", re.IGNORECASE)


def each(source: Source | None) -> list[OneSource]:
    if source is None:
        return []
    return (
        list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    )


def chunks(
    source: Source,
    settings: ReadSettings | None = None,
    notices: Notices | None = None,
    *,
    schema: Schema | None = None,
    to_score: bool = False,
) -> Iterator[Table]:
    """Everything that `source` names, in order, as tables of bounded size with the same columns."""
    table = read(source, settings, notices, schema=schema, to_score=to_score)
    size, rows = (settings or ReadSettings()).chunk_rows, table.file_rows
    rows = pl.int_range(table.frame.height, eager=True) if rows is None else rows
    for start in range(0, max(len(rows), 1), size):
        yield replace(
            table, frame=table.frame.slice(start, size), file_rows=rows.slice(start, size)
        )


def sample(source: Source, settings: ReadSettings | None = None) -> Table:
    return read(source, settings)


def tables(
    join: Source | None,
    settings: ReadSettings | None = None,
    notices: Notices | None = None,
    *,
    logs: Sequence[Source | None] = (),
) -> list[Table]:
    return [read(source, settings, notices) for source in each(join)]


def files(source: Source | None, settings: ReadSettings | None = None) -> list[Path]:
    return [
        f for part in each(source) if isinstance(part, str | os.PathLike) for f in files_of(part)
    ]


def rereadable(source: Source) -> Source:
    return source


def read(
    source: Source,
    settings: ReadSettings | None = None,
    notices: Notices | None = None,
    *,
    schema: Schema | None = None,
    to_score: bool = False,
    allow_empty: bool = False,
) -> Table:
    """Read and stack everything that `source` names, in order."""
    parts = each(source)
    if not parts:
        raise InputError("No data was given. Name a file, a folder or a glob, or pass a frame.")
    tables = []
    for part in parts:
        if isinstance(part, str | os.PathLike):
            tables += [
                Table.of(_with_partitions(_read_file(path), path), str(path))
                for path in files_of(part)
            ]
        else:
            tables.append(Table.of(_from_frame(part), "the frame"))
    name = str(parts[0]) if isinstance(parts[0], str | os.PathLike) else "the frame"
    table = concatenate(tables, name if len(parts) == 1 else f"{name} and {len(parts) - 1} more")
    if table.frame.is_empty() and not (allow_empty or to_score):
        raise InputError(f"{table.name} has no rows. Give data with at least one.")
    return table if allow_empty or to_score else without_empty_rows(table, notices or Notices())


def files_of(source: str | os.PathLike[str]) -> list[Path]:
    """The files that a path, folder or glob stands for, with part-2 before part-10."""
    path = Path(source).expanduser()
    if os.path.isdir(path):  # noqa: PTH112  (unlike Path.is_dir, it never raises)
        found = [file for file in path.rglob("*") if _is_data_file(file, path)]
        if not found:
            raise InputError(f"The folder {source} holds no CSV, TSV or Parquet file. Name a file.")
        return sorted(found, key=_natural_order)
    if os.path.exists(path):  # noqa: PTH110
        return [path]
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=_natural_order)  # noqa: PTH207
    if matches:
        return list(dict.fromkeys(file for match in matches for file in files_of(match)))
    if re.search(r"[*?\[]", str(source)):
        raise InputError(f"No file matches {source}. Check the pattern.")
    neighbours = [file.name for file in path.parent.glob("*")]
    hint = suggest(path.name, neighbours)
    raise InputError(
        f"{source} does not exist. {hint if hint.endswith('?') else 'Check the path.'}"
    )


def _is_data_file(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    return not hidden and file.is_file() and bool(_DATA_FILE.match(file.name))


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _read_file(path: Path) -> pl.DataFrame:
    """The content decides the format, whatever the name says."""
    try:
        raw = path.read_bytes()
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.decompress(raw)
        if raw.startswith(b"PAR1"):
            return pl.read_parquet(raw)
    except (EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{path} is damaged or cut short ({first_line(error)}). Copy or export it again."
        ) from error
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}). Check the file and its permissions."
        ) from error
    return read_delimited(raw, str(path))


def _with_partitions(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Folders named like date=2024-01-31 hold a column that their files leave out."""
    for folder in itertools.takewhile(lambda part: "=" in part, reversed(path.parent.parts)):
        name, _, value = map(unquote, folder.partition("="))
        if name not in frame.columns:
            known = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            frame = frame.with_columns(pl.repeat(known, frame.height, dtype=pl.String).alias(name))
    return frame


def _from_frame(frame: Any) -> pl.DataFrame:
    try:
        return _to_polars(frame)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"The {type(frame).__name__} cannot be read as a table ({first_line(error)}). "
            "Pass a frame with named columns."
        ) from error


def _to_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if type(frame).__module__.partition(".")[0] == "pandas" and hasattr(frame, "columns"):
        return _from_pandas(frame)
    if hasattr(frame, "__arrow_c_stream__"):
        return pl.DataFrame(frame)
    raise InputError(
        f"A {type(frame).__name__} is not data that reclick reads. "
        "Pass a path, a glob, or a Polars, pandas or Arrow frame."
    )


def _from_pandas(frame: Any) -> pl.DataFrame:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The frame has several columns called {name!r}. Rename all but one.")
    columns = []
    for name, values in frame.items():
        try:
            # Polars cannot turn intervals, as `pd.cut` makes them, or periods into text.
            as_text = values.dtype.name.startswith(("category", "interval", "period"))
            column = pl.from_pandas(values.astype("string") if as_text else values)
        except ImportError as error:
            raise InputError("Reading a pandas frame needs PyArrow: pip install pyarrow") from error
        except (TypeError, ValueError, OverflowError):
            # An object column of mixed types, such as 7 and "7".
            column = pl.from_pandas(values.astype("string"))
        columns.append(pl.Series(str(name), column))
    return pl.DataFrame(columns)
