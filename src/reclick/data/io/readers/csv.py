"""CSV and other delimited text. Every value stays text, so no guess of a type mangles an ID."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from reclick.data.io.readers.header import Start, checked_names, find_start, is_number
from reclick.data.io.readers.quotes import QUOTED, UNCLOSED, as_records
from reclick.data.io.readers.text import TextReader
from reclick.data.parse.chunk import Chunk, concatenate
from reclick.data.schema.names import plain
from reclick.errors import InputError
from reclick.words import counted

_SEPARATORS = ("\t", "::", ";", ",", "|", "\x01")
_FOR_TWO_COLONS = "\x1f"
"""Polars takes separators of one byte only."""
_ROWS_TO_SHOW_A_CUT = 20
_FEW_WORDS = 4


class _Head(NamedTuple):
    """The first records that are not blank, as one separator cuts them."""

    separator: str
    rows: list[list[str]]
    lines: list[int]
    width: int
    """The commonest number of fields above one."""

    @property
    def fit(self) -> tuple[int, int]:
        """How many rows have that width and, to break a tie, how many numbers the last has."""
        agreeing = [row for row in self.rows if len(row) == self.width > 1]
        return len(agreeing), sum(map(is_number, agreeing[-1])) if agreeing else 0


class CsvReader(TextReader):
    kind = "csv"

    @property
    def columns(self) -> list[str]:
        return self._start.names

    @property
    def cells(self) -> list[list[str]]:
        """The first rows, from the header on if there is one."""
        return self._head.rows[self._start.at :]

    @property
    def has_header(self) -> bool:
        return bool(self._start.names)

    @property
    def width(self) -> int:
        return self._head.width

    @property
    def separator(self) -> str:
        return self._head.separator

    def chunks(self, names: Sequence[str] = (), quoted: bool = True) -> Iterator[Chunk]:
        """With `names`, the file has no header."""
        head, at = self._head, self._start.at
        if at:
            self.state.notices.note(
                f"{self.name}: the table begins at line {head.lines[at]}, below a title."
            )
        header = () if names or not head.rows else head.rows[at]
        names = checked_names(list(names or self._start.names), self.name)
        if 0 < len(header) < len(names) and not self.columns[0]:
            self.state.notices.note(
                f"{self.name}: each row has one field more than the header. The first is taken "
                "for an index, as R and pandas write it."
            )
        first = head.lines[at] + bool(header) if head.rows else 1
        for records, ends_abruptly in self._records(quoted, len(names)):
            records = records.take(slice(int(records.lines.searchsorted(first)), None))
            is_whole = (records.frame["fields"] == len(names)).to_numpy()
            chunk = _parse(records.filter(is_whole), self.separator, names, quoted)
            chunk = self._without_headers(chunk, header)
            cut_line = None
            if ends_abruptly and len(records) and records.lines[-1] > 1 + bool(header):
                cut_line = records.lines[-1]
                if is_whole[-1] and not self.state.to_score and _ends_early(chunk):
                    self.state.skip_cut_line(self.name, cut_line)
                    chunk = chunk.take(slice(0, -1))
            skipped = self._skip(records.filter(~is_whole), len(names), bool(header), cut_line)
            yield self.state.with_blanks(chunk, skipped)

    def _records(self, quoted: bool, width: int) -> Iterator[tuple[Chunk, bool]]:
        """Chunks of records, each with whether it ends the file without a newline."""
        waiting: list[Chunk] = []
        for block in self.blocks():
            lines = concatenate([*waiting, block])
            reach = self.state.settings.max_line_bytes
            records, used = _split(lines, self.separator, quoted, width, reach)
            waiting = [lines.take(slice(used, None))] if used < len(lines) else []
            yield records, not waiting and block.lines[-1] == self.unended_line
        for lines in waiting:
            yield _split(lines, self.separator, quoted, width)[0], bool(self.unended_line)

    @cached_property
    def _head(self) -> _Head:
        """The separator that most lines agree on, else spaces, else none: a single column."""
        separators = [mark for mark in _SEPARATORS if mark in self.head]
        if plain(self.first_lines[0]) in map(plain, self.state.columns):
            separators = []
        best = max(map(self._cut, separators), key=lambda head: head.fit, default=None)
        if best and best.width > 1 and (len(best.rows[0]) > 1 or 4 * best.fit[0] > len(best.rows)):
            return best
        spaced = self._cut(" ")
        return spaced if spaced.fit[0] == len(spaced.rows) > 1 else self._cut("\0")

    @cached_property
    def _start(self) -> Start:
        rows = self._head.rows
        self.state.check_width(self.name, max([self.width, *map(len, rows[:1])]))
        return find_start(rows, self.width) if rows else Start(0, [])

    def _cut(self, separator: str) -> _Head:
        lines = Chunk.of(pl.DataFrame({"text": self.head.split("\n")}), self.name)
        records, _ = _split(lines, separator, quoted=True)
        records = records.filter(~_are_unfilled(records, separator))
        counts = Counter(count for count in records.frame["fields"] if count > 1)
        mark = _one_byte(separator)
        cell = re.compile(f"({QUOTED}|[^{re.escape(mark)}]*){re.escape(mark)}")
        rows = [list(map(_unquoted, cell.findall(text + mark))) for text in records.frame["text"]]
        width = counts.most_common(1)[0][0] if counts else 1
        return _Head(separator, rows, records.lines.tolist(), width)

    def _without_headers(self, chunk: Chunk, header: Sequence[str]) -> Chunk:
        """Without the copies of the header that concatenating files leaves among the rows."""
        frame = chunk.frame
        if len(header) != frame.width or frame.width < 2 or not header[-1]:
            return chunk
        if not (frame.to_series(-1) == header[-1]).any():
            return chunk
        same = [
            values.fill_null("").str.strip_chars("\ufeff ") == cell
            for values, cell in zip(frame, header, strict=True)
        ]
        repeats = pl.select(pl.all_horizontal(same)).to_series().to_numpy()
        if repeats.any() and all((each.to_numpy() & ~repeats).any() for each in same):
            raise InputError(
                f"{self.name} seems to have no header: the values of its first line come again "
                "below. Name its columns with --set read.names=A,B,C."
            )
        self.state.left_out["repeated headers"] += int(repeats.sum())
        return chunk.filter(~repeats)

    def _skip(self, records: Chunk, width: int, headed: bool, cut_line: int | None) -> np.ndarray:
        """Account for records of the wrong width. Gives the lines of those that are not blank."""
        counts, lines = records.frame["fields"].to_numpy(), records.lines
        broken = ~_are_unfilled(records, self.separator)
        empty = ~broken & (counts > 1) & (self.separator != " ")
        skipped: np.ndarray = lines[broken | empty]
        if not self.state.to_score:
            self.state.left_out["empty rows"] += int(empty.sum())
        if broken.any() and broken[-1] and lines[-1] == cut_line and counts[-1] < width:
            self.state.skip_cut_line(self.name, lines[-1])
            broken[-1] = False
        if broken.any():
            count, line = counts[broken][0], lines[broken][0]
            problem = f"has {counted(count, 'field')}, but "
            problem += f"the header has {width}" if headed else f"the others have {width}"
            problem = "opens a quote that never closes" if count == UNCLOSED else problem
            self.state.skip(int(broken.sum()), f"{self.name}, line {line} {problem}.")
        return skipped


def _one_byte(separator: str) -> str:
    return _FOR_TWO_COLONS if separator == "::" else separator


def _split(
    lines: Chunk, separator: str, quoted: bool, width: int = 0, reach: int = 0
) -> tuple[Chunk, int]:
    """As `as_records`, which lines without any quotes can skip."""
    text, mark = lines.frame["text"], _one_byte(separator)
    if mark != separator:
        text = text.str.replace_all(separator, mark, literal=True)
    if quoted and text.str.contains('"', literal=True).any():
        return as_records(replace(lines, frame=text.to_frame()), mark, width, reach)
    frame = text.to_frame().with_columns(fields=text.str.count_matches(mark, literal=True) + 1)
    return replace(lines, frame=frame), len(lines)


def _are_unfilled(records: Chunk, separator: str) -> np.ndarray:
    return (records.frame["text"].str.strip_chars(" " + _one_byte(separator)) == "").to_numpy()


def _unquoted(cell: str) -> str:
    return (cell[1:-1].replace('""', '"') if cell.startswith('"') else cell).strip()


def _parse(records: Chunk, separator: str, names: Sequence[str], quoted: bool) -> Chunk:
    # A first line of our own keeps Polars from taking the text for compressed, or for empty.
    header = _one_byte(separator).join(f"c{at}" for at in range(len(names)))
    text = pl.concat([pl.Series([header]), records.frame["text"], pl.Series([""])])
    frame = pl.read_csv(
        text.str.join("\n").cast(pl.Binary).item(),
        infer_schema=False,
        separator=_one_byte(separator),
        quote_char='"' if quoted else None,
        null_values="",
    )
    frame.columns = list(names)
    return replace(records, frame=frame)


def _ends_early(chunk: Chunk) -> bool:
    """Whether the last value looks cut short: the only empty one, or part of a time or a word."""
    if len(chunk) <= _ROWS_TO_SHOW_A_CUT:
        return False
    values = chunk.frame.to_series(-1).tail(1000)
    sizes = values.str.len_bytes().fill_null(0).to_numpy()
    others, last = sizes[:-1], sizes[-1]
    are_times = others.min() == others.max() >= 10 and is_number(values[0])
    words = values.head(-1).drop_nulls().unique()
    is_prefix = 0 < last < others.min() and len(words) <= _FEW_WORDS and not is_number(values[-1])
    is_prefix = is_prefix and words.str.starts_with(values[-1]).any()
    return bool(last < others.min() and (are_times or last == 0 or is_prefix))
