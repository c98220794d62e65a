"""CSV and its kin. Every value stays text here, so that no ID is mangled by a guess."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from reclick.data.io.readers import records
from reclick.data.io.readers.header import Start, checked_names, find_start, is_number
from reclick.data.io.readers.records import BLANK, EMPTY, FIELD_END, OPEN_QUOTE, RECORD_END
from reclick.data.io.readers.text import Block, TextReader
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.names import plain
from reclick.errors import InputError

_SEPARATORS = ("\t", "::", ";", ",", "|", "\x01")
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
        agreeing = [row for row in self.rows if len(row) == self.width > 1]
        return len(agreeing), sum(map(is_number, agreeing[-1])) if agreeing else 0


class CsvReader(TextReader):
    kind = "csv"

    @property
    def columns(self) -> list[str]:
        return self._start.names

    @property
    def cells(self) -> list[list[str]]:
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
        reach = self.state.settings.max_line_bytes
        first, rest, line = head.lines[at] if head.rows else 1, b"", 1
        for block in self.blocks():
            text = rest + block.text
            cut = records.split(text, head.separator, quoted, len(names), reach * (not block.last))
            lines, rest, line = line + cut.lines[:-1], cut.rest, line + cut.lines[-1]
            chunk = Chunk.of_lines(
                _parse(cut.text, names), self.name, lines[cut.counts == len(names)]
            )
            in_table = lines >= first + bool(header)
            chunk = self._without_headers(chunk.filter(in_table[cut.counts == len(names)]), header)
            yield self._checked(chunk, block, cut.counts[in_table], lines[in_table], bool(header))

    @cached_property
    def _head(self) -> _Head:
        separators = [mark for mark in _SEPARATORS if mark.encode() in self.head]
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
        cut = records.split(self.head, separator, quoted=True)
        counts = cut.counts[cut.counts > 1].tolist()
        width = Counter(counts).most_common(1)[0][0] if counts else 1
        rows = [
            ([cell.strip() for cell in record.split(FIELD_END)], int(line) + 1)
            for record, count, line in zip(
                cut.text.decode().split(RECORD_END), cut.counts, cut.lines, strict=False
            )
            if count != BLANK
        ]
        return _Head(separator, [row for row, _ in rows], [line for _, line in rows], width)

    def _without_headers(self, chunk: Chunk, header: Sequence[str]) -> Chunk:
        """Files that were joined end to end repeat their header."""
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

    def _checked(
        self, chunk: Chunk, block: Block, counts: np.ndarray, lines: np.ndarray, headed: bool
    ) -> Chunk:
        width = chunk.frame.width
        unread = (counts != width) & (counts != BLANK)
        broken = unread & (counts != EMPTY)
        if not self.state.to_score:
            self.state.left_out["empty rows"] += int((counts == EMPTY).sum())
        if block.unended and len(counts) and lines[-1] > 1 + headed:
            if broken[-1] and counts[-1] < width:
                self.state.skip_cut_line(self.name, lines[-1])
                broken[-1] = False
            elif counts[-1] == width and not self.state.to_score and _ends_early(chunk):
                self.state.skip_cut_line(self.name, lines[-1])
                chunk = chunk.take(slice(0, -1))
        if broken.any():
            count, line = counts[broken][0], lines[broken][0]
            problem = f"has {count} field{'s' * int(count != 1)}, but "
            problem += f"the header has {width}" if headed else f"the others have {width}"
            problem = "opens a quote that never closes" if count == OPEN_QUOTE else problem
            self.state.skip(int(broken.sum()), f"{self.name}, line {line} {problem}.")
        return self.state.with_blanks(chunk, lines[unread])


def _parse(text: bytes, names: Sequence[str]) -> pl.DataFrame:
    header = FIELD_END.join(f"c{at}" for at in range(len(names))) + RECORD_END
    frame = pl.read_csv(
        header.encode() + text,
        infer_schema=False,
        separator=FIELD_END,
        eol_char=RECORD_END,
        quote_char=None,
    )
    frame.columns = list(names)
    return frame


def _ends_early(chunk: Chunk) -> bool:
    """Whether the last value is empty where none else is, or is a time or a word cut short."""
    if len(chunk) <= _ROWS_TO_SHOW_A_CUT:
        return False
    values = chunk.frame.to_series(-1).tail(1000)
    sizes = values.str.len_bytes().fill_null(0).to_numpy()
    others, last = sizes[:-1], sizes[-1]
    are_times = others.min() == others.max() >= 10 and is_number(values[0])
    words = values.head(-1).drop_nulls().unique()
    is_stump = 0 < last < others.min() and len(words) <= _FEW_WORDS and not is_number(values[-1])
    is_stump = is_stump and words.str.starts_with(values[-1]).any()
    return bool(last < others.min() and (are_times or last == 0 or is_stump))
