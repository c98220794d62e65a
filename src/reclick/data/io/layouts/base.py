"""What a format is, and the two usual kinds: known by its header, or by the look of its rows."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from reclick.data.io.readers import Content
from reclick.data.io.readers.delimited import Delimited
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.names import is_role_name, plain
from reclick.data.schema.roles import Column, Role

ANY, DIGITS = r".*", r"\d+"
AFTER_THE_CLICK = "it is recorded after the click"


def hint(role: Role, *names: str, reason: str = "", **details: Any) -> tuple[Column, ...]:
    return tuple(Column(name=name, role=role, reason=reason, **details) for name in names)


def by_frame(change: Callable[[pl.DataFrame], pl.DataFrame]) -> Callable[[Chunk], Chunk]:
    return lambda table: replace(table, frame=change(table.frame))


@dataclass(frozen=True)
class Format:
    name: str
    hints: tuple[Column, ...] = ()
    time_format: str | None = None
    adapt: Callable[[Chunk], Chunk] = lambda table: table
    """From the rows as they are stored to the rows that are meant."""
    companions: Callable[[Path], list[Path]] = lambda _: []
    """Where the tables that belong to a log would be."""
    repeats_keys: bool = False
    """A table that is published with several rows for a key. The first counts."""

    def recognises(self, content: Content) -> bool:
        return content.kind == self.name and bool(content.columns)

    def fits(self, content: Content) -> bool:
        """Less strict, for a format that was stated or that training had."""
        return self.recognises(content)

    def roles(self, content: Content) -> tuple[Column, ...]:
        return self.hints

    def read(self, content: Content) -> Iterator[Chunk]:
        return map(self.adapt, content.tables())


@dataclass(frozen=True)
class Named(Format):
    """Known by some of its columns, in any container."""

    marks: Sequence[str] = ()

    def recognises(self, content: Content) -> bool:
        return set(map(plain, self.marks)) <= set(map(plain, content.columns))


@dataclass(frozen=True, kw_only=True)
class Layout(Format):
    """Text without a header, known by a pattern for each field."""

    fields: Mapping[str, str]
    sign: str = ""
    """A pattern that some line must hold, where the fields say too little."""

    def recognises(self, content: Content) -> bool:
        if not isinstance(content, Delimited) or content.width != len(self._names(content)):
            return False
        patterns = [re.compile(pattern) for pattern in self.fields.values()]
        rows = [row for row in content.cells if len(row) == content.width]
        misfits = [list(map(re.Pattern.fullmatch, patterns, row)).count(None) for row in rows]
        # One bad value in the first row makes no header of it.
        is_data = not misfits[0] or (misfits[0] == 1 and is_headerless(content, list(self.fields)))
        has_sign = re.search(self.sign.encode(), content.head) is not None
        return has_sign and is_data and misfits.count(0) >= 0.9 * len(rows)

    def fits(self, content: Content) -> bool:
        return is_headerless(content, list(self.fields)) and len(content.cells[0]) == len(
            self.fields
        )

    def read(self, content: Content) -> Iterator[Chunk]:
        assert isinstance(content, Delimited)
        # As published, a quote is an ordinary character. A program that adds them starts at once.
        quoted = content.first_lines[0].startswith('"') or content.separator == ","
        return map(self.adapt, content.tables(self._names(content), quoted))

    def _names(self, content: Delimited) -> list[str]:
        """A separator at the end of each line makes one more column, which is empty."""
        ends = [row[-1] for row in content.cells if len(row) == len(self.fields) + 1]
        return [*self.fields, *[""] * (content.width == len(self.fields) + 1 and not any(ends))]


def is_headerless(content: Content, names: Sequence[str]) -> bool:
    """A first row of words is still data, unless it has a name that is expected."""
    if not isinstance(content, Delimited) or not content.cells:
        return False
    known = set(map(plain, (*names, *content.reading.columns)))
    first = set(map(plain, content.cells[0]))
    return not content.has_header or not (known & first or any(map(is_role_name, first)))
