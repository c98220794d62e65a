"""Text in any encoding, as blocks of whole lines of UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from reclick.data.io.files import File, opened
from reclick.data.io.readers.base import Reader, ReadState
from reclick.data.io.readers.records import count_lines
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError

BLOCK_BYTES = 16_000_000
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 200
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


class Block(NamedTuple):
    text: bytes
    """It ends in a newline."""
    line: int
    """The number of its first line."""
    last: bool
    unended: bool
    """Whether the file ends here without a newline, as one that was cut short does."""


class TextReader(Reader):
    def __init__(self, file: File, state: ReadState) -> None:
        super().__init__(file.name, state)
        self.file = file

    @cached_property
    def head(self) -> bytes:
        """The first lines: enough to tell the format by."""
        head = b""
        for block in self.blocks(_HEAD_BYTES):
            head += block.text
            if head.count(b"\n") >= 5 or len(head) > BLOCK_BYTES:
                break
        return b"\n".join(head.split(b"\n", _HEAD_LINES)[:-1]) + b"\n"

    @cached_property
    def first_lines(self) -> list[str]:
        lines = [line for raw in self.head.decode().split("\n") if (line := raw.strip())]
        if not lines:
            raise InputError(f"{self.name} is empty. Give a file with a header and some rows.")
        return lines

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        line, rest = 1, b""
        pieces = self._pieces(size or BLOCK_BYTES)
        piece = next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        only_returns = b"\n" not in piece and b"\r" in piece.rstrip()
        while True:
            following = next(pieces, None)
            text = rest + (piece.replace(b"\r", b"\n") if only_returns else piece)
            self._check_lines(text, line)
            if following is None:
                # Old Windows programs end a file with Ctrl-Z.
                text = text.removesuffix(b"\x1a")
                ended = text.endswith((b"\n", b"\r"))
                text = self._as_utf8(text.rstrip(b"\r\n") + b"\n", line)
                yield Block(text, line, True, not ended)
                return
            end = text.rfind(b"\n") + 1
            if end:
                yield Block(self._as_utf8(text[:end], line), line, False, False)
            line, rest, piece = line + count_lines(text), text[end:], following

    def lines(self) -> Iterator[tuple[Chunk, Block]]:
        """The lines that are not blank, trimmed, in a column `text`."""
        for block in self.blocks():
            text = pl.Series("text", [block.text.decode()]).str.split("\n").explode()
            text = text.str.strip_chars()
            chunk = Chunk.of_lines(text.to_frame(), self.name, np.arange(len(text)) + block.line)
            yield chunk.filter((text != "").to_numpy()), block

    def without_broken(
        self, chunk: Chunk, block: Block, broken: np.ndarray, problem: str
    ) -> tuple[Chunk, np.ndarray]:
        """The rest of the rows of `lines`, and the lines that were skipped as broken."""
        kept, lines = chunk.filter(~broken), chunk.lines[broken]
        is_cut = bool(len(lines) and block.unended and broken[-1] and lines[-1] > 1)
        if is_cut:
            self.state.skip_cut_line(self.name, lines[-1])
        if len(lines) > is_cut:
            self.state.skip(len(lines) - is_cut, f"{self.name}, line {lines[0]} {problem}.")
        return kept, lines

    def _pieces(self, size: int) -> Iterator[bytes]:
        with opened(self.file, self.state.settings) as stream:
            if (wide := _wide_encoding(stream.peek(4)[:4])) is None:
                yield from iter(lambda: stream.read(size), b"")
                return
            text = io.TextIOWrapper(stream, wide, newline="")
            try:
                yield from iter(lambda: text.read(size).encode(), b"")
            except UnicodeError as error:
                raise self.file.unreadable(error) from error

    def _check_lines(self, text: bytes, line: int) -> None:
        if (nul := text.find(b"\0")) >= 0:
            line += text.count(b"\n", 0, nul)
            raise InputError(
                f"{self.name} is neither text nor a known format: line {line} has a NUL byte. "
                "Save it as CSV, JSON Lines or Parquet."
            )
        start, most = 0, self.state.settings.max_line_bytes
        while len(text) - start > most:
            if (end := text.rfind(b"\n", start, start + most + 1)) < 0:
                line += text.count(b"\n", 0, start)
                raise InputError(
                    f"{self.name}, line {line} is longer than {most:,} bytes. "
                    "If that is real data, raise read.max_line_bytes."
                )
            start = end + 1

    def _as_utf8(self, text: bytes, line: int) -> bytes:
        """A stated encoding is kept with the model, so UTF-8 must still be read as such."""
        try:
            if not text.isascii():
                text.decode()
            return text
        except UnicodeDecodeError:
            encoding = self.state.settings.encoding
        if encoding is None:
            self.state.notices.warn(
                f"{self.name} is not UTF-8, so it is read as Windows-1252. "
                "State any other encoding, as in --set read.encoding=gb18030."
            )
            escaped = text.decode(errors="surrogateescape")
            return re.sub("[\udc80-\udcff]", _as_windows, escaped).encode()
        try:
            return text.decode(encoding).encode()
        except UnicodeDecodeError as error:
            line += text.count(b"\n", 0, error.start)
            raise InputError(
                f"{self.name}, line {line} is neither UTF-8 nor {encoding}. Check read.encoding."
            ) from error


def _wide_encoding(start: bytes) -> str | None:
    for marks, encoding in _MARKS.items():
        if start.startswith(marks):
            return encoding
    if re.fullmatch(rb"([\t-~]\0){2}|(\0[\t-~]){2}", start):
        return "utf-16-le" if start[0] else "utf-16-be"
    return None


def _as_windows(escaped: re.Match[str]) -> str:
    byte = escaped[0].encode(errors="surrogateescape")
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1")
