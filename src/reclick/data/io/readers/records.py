"""Cutting delimited text into records. Polars parses them, but cannot tell a broken one's line."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.jit import kernel

FIELD_END, RECORD_END = "\x1f", "\x1e"
BLANK, OPEN_QUOTE, EMPTY = 0, -1, -2

_FIELD_END, _RECORD_END = ord(FIELD_END), ord(RECORD_END)
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE = 9, 10, 13, 32, 34
_STRAY, _UNCLOSED, _RUNS_OUT = -1, -2, -3

Bytes = NDArray[np.uint8]


class Records(NamedTuple):
    text: bytes
    """The records of the wanted width, unquoted, with FIELD_END and RECORD_END as their marks."""
    counts: NDArray[np.int64]
    """For every record: its fields, BLANK, OPEN_QUOTE, or EMPTY for separators alone."""
    lines: NDArray[np.int64]
    """For every record, and for what follows the last: its first line, counted from 0."""
    rest: bytes
    """A last record whose quote may close in the text to come."""


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == _NEWLINE))


def split(text: bytes, separator: str, quoted: bool, width: int = 0, reach: int = 0) -> Records:
    """Width 0 keeps every record. A quote within `reach` bytes of the end may close later."""
    if len(separator) > 1:
        text, mark = text.replace(separator.encode(), FIELD_END.encode()), _FIELD_END
    else:
        mark = ord(separator)
    array = np.frombuffer(text, np.uint8)
    kept, counts, lines, used = _split(array, count_lines(text), mark, quoted, width, reach)
    return Records(kept.tobytes(), counts, lines, text[used:])


@kernel
def _closing(text: Bytes, at: int, separator: int) -> int:
    """Where the quote that opens before `at` closes, with nothing else left in its field."""
    same_line = True
    while at < len(text):
        if text[at] != _QUOTE:
            same_line &= text[at] != _NEWLINE
            at += 1
        elif text[at + 1] == _QUOTE:
            at += 2
        else:
            after = at + 1
            while text[after] != separator and text[after] in (_SPACE, _RETURN):
                after += 1
            if text[after] == separator or text[after] == _NEWLINE:
                return at
            return _STRAY if same_line else _UNCLOSED
    return _RUNS_OUT


@kernel
def _may_be_stray(text: Bytes) -> bool:
    """Whether quoted text has a line break, and no doubled quote to show that it was meant."""
    found = False
    for byte in text:
        if byte == _QUOTE:
            return False
        found |= byte == _NEWLINE
    return found


@kernel
def _are_whole_rows(text: Bytes, at: int, close: int, separator: int, width: int) -> bool:
    """Whether the record from `at` runs over lines that are each a row, as between stray quotes."""
    fields = 1
    while True:
        fields += text[at] == separator
        if text[at] == _NEWLINE:
            if fields != width or width < 2:
                return False
            if at > close:
                return True
            fields = 1
        at += 1


@kernel
def _split(
    text: Bytes, most: int, separator: int, quoted: bool, width: int, reach: int
) -> tuple[Bytes, NDArray[np.int64], NDArray[np.int64], int]:
    kept = np.empty(len(text), np.uint8)
    counts, lines = np.zeros(most, np.int64), np.zeros(most + 1, np.int64)
    at, line, record, size = 0, 0, 0, 0
    while at < len(text):
        start, size_before = at, size
        fields, filled, may_open, is_open = 1, False, quoted, False
        while text[at] != _NEWLINE:
            byte = text[at]
            at += 1
            if byte == separator:
                byte, fields, may_open = np.uint8(_FIELD_END), fields + 1, quoted
            elif byte > _QUOTE:
                filled, may_open = True, False
            elif byte == _RETURN:
                continue
            elif byte == _FIELD_END or byte == _RECORD_END:  # noqa: SIM109
                byte = np.uint8(_SPACE)
            elif byte == _QUOTE and may_open:
                filled, may_open = True, False
                close = _closing(text, at, separator)
                if close == _RUNS_OUT and len(text) - at < reach:
                    return kept[:size_before], counts[:record], lines[: record + 1], start
                runs_on = close >= 0 and _may_be_stray(text[at:close])
                if runs_on and _are_whole_rows(text, start, close, separator, width):
                    close = _STRAY
                # In much TSV a quote is an ordinary character.
                is_open |= close < _STRAY and separator != _TAB
                if close >= 0:
                    size, newlines = _unquote(text[at:close], kept, size)
                    at, line = close + 1, line + newlines
                    continue
            elif byte != _SPACE:
                filled, may_open = True, False
            kept[size] = byte
            size += 1
        kept[size] = _RECORD_END
        count = OPEN_QUOTE if is_open else fields if filled or fields == width else BLANK
        if count == BLANK and width and fields > 1 and separator != _SPACE:
            count = EMPTY
        size = size + 1 if width in (0, count) else size_before
        at, line = at + 1, line + 1
        counts[record], lines[record + 1] = count, line
        record += 1
    return kept[:size], counts[:record], lines[: record + 1], at


@kernel
def _unquote(inside: Bytes, kept: Bytes, size: int) -> tuple[int, int]:
    at, newlines = 0, 0
    while at < len(inside):
        byte = inside[at]
        at += 2 if byte == _QUOTE else 1
        newlines += byte == _NEWLINE
        if byte != _RETURN:
            kept[size] = _SPACE if _RECORD_END <= byte <= _FIELD_END else byte
            size += 1
    return size, newlines
