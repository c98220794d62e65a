"""What a format is, and the two usual kinds: known by its header, or by the look of its rows."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

import polars as pl

from reclick.data.io.readers import Reader
from reclick.data.io.readers.csv import CsvReader
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.names import is_role_name, plain
from reclick.data.schema.roles import Column, Role

ANY, DIGITS = r".*", r"\d+"
AFTER_THE_CLICK = "it is recorded after the click"


def hint(role: Role, *names: str, reason: str = "", **details: Any) -> tuple[Column, ...]:
    return tuple(Column(name=name, role=role, reason=reason, **details) for name in names)


@dataclass(frozen=True)
class Format:
    name: str
    hints: tuple[Column, ...] = ()
    time_format: str | None = None
    expand: Callable[[Chunk], Chunk] = lambda chunk: chunk
    """Turns stored rows into training rows, for example one for each article of a list."""
    adapt: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame
    """Chooses or rewrites the columns."""
    companions: Callable[[Path], list[Path]] = lambda _: []
    """Where the tables that belong to a log would be."""
    repeats_keys: bool = False
    """Whether it is a table that is published with several rows for a key. The first is used."""

    def recognises(self, reader: Reader) -> bool:
        return reader.kind == self.name and bool(reader.columns)

    def fits(self, reader: Reader) -> bool:
        """A looser test than `recognises`, for a format that was stated or used in training."""
        return self.recognises(reader)

    def roles(self, reader: Reader) -> tuple[Column, ...]:
        return self.hints

    def read(self, reader: Reader) -> Iterator[Chunk]:
        return map(self._converted, reader.chunks())

    def _converted(self, chunk: Chunk) -> Chunk:
        return self.expand(replace(chunk, frame=self.adapt(chunk.frame)))


@dataclass(frozen=True)
class Named(Format):
    """Known by some of its columns, in any container."""

    marks: Sequence[str] = ()

    def recognises(self, reader: Reader) -> bool:
        return set(map(plain, self.marks)) <= set(map(plain, reader.columns))


@dataclass(frozen=True, kw_only=True)
class Headerless(Format):
    """Text without a header, known by a pattern for each field."""

    fields: Mapping[str, str]
    signature: str = ""
    """A pattern that some line must hold, if the fields alone could match other files."""

    def recognises(self, reader: Reader) -> bool:
        if not isinstance(reader, CsvReader) or reader.width != len(self._names(reader)):
            return False
        patterns = [re.compile(pattern) for pattern in self.fields.values()]
        rows = [row for row in reader.cells if len(row) == reader.width]
        misfits = [list(map(re.Pattern.fullmatch, patterns, row)).count(None) for row in rows]
        # A first row with a single bad value is still data, not a header.
        is_data = not misfits[0] or (misfits[0] == 1 and is_headerless(reader, list(self.fields)))
        has_signature = re.search(self.signature, reader.head) is not None
        return has_signature and is_data and misfits.count(0) >= 0.9 * len(rows)

    def fits(self, reader: Reader) -> bool:
        return is_headerless(reader, list(self.fields)) and len(reader.cells[0]) == len(self.fields)

    def read(self, reader: Reader) -> Iterator[Chunk]:
        assert isinstance(reader, CsvReader)
        # In the published files a quote is an ordinary character. In a copy with quoted fields,
        # the first field is quoted too.
        quoted = reader.first_lines[0].startswith('"') or reader.separator == ","
        return map(self._converted, reader.chunks(self._names(reader), quoted))

    def _names(self, reader: CsvReader) -> list[str]:
        """A separator at the end of each line makes one more column, which is empty."""
        ends = [row[-1] for row in reader.cells if len(row) == len(self.fields) + 1]
        return [*self.fields, *[""] * (reader.width == len(self.fields) + 1 and not any(ends))]


def is_headerless(reader: Reader, names: Sequence[str]) -> TypeGuard[CsvReader]:
    """A first row of words is still data, unless it has a name that is expected."""
    if not isinstance(reader, CsvReader) or not reader.cells:
        return False
    known = set(map(plain, (*names, *reader.state.columns)))
    first = set(map(plain, reader.cells[0]))
    return not reader.has_header or not (known & first or any(map(is_role_name, first)))
