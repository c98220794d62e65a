"""Text in any encoding, as chunks of lines."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import chardet
import numpy as np
import polars as pl

from reclick.data.io.files import File, opened
from reclick.data.io.readers.base import Reader, ReadState
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError

BLOCK_BYTES = 16_000_000
"""A multiple of 4, because chardet knows UTF-32 only in whole characters."""
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 200
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Some layouts separate values with control characters, which chardet takes for binary data.
_WITHOUT_CONTROLS = bytes.maketrans(bytes(range(1, 32)), b" " * 31)
_ESCAPE = "surrogateescape"
_AS_WINDOWS = {0xDC00 + b: bytes([b]).decode("cp1252", "backslashreplace") for b in range(128, 256)}
"""For the bytes that are no UTF-8. The rest stays, so one stray byte garbles no other ID."""


class TextReader(Reader):
    unended_line = 0
    """The last line's number once it has been read, if no newline ends it: it may be cut short."""

    def __init__(self, file: File, state: ReadState) -> None:
        super().__init__(file.name, state)
        self.file = file

    @cached_property
    def head(self) -> str:
        """The first lines: enough to tell the format by."""
        lines: list[str] = []
        for block in self.blocks(_HEAD_BYTES):
            lines += block.frame["text"].head(_HEAD_LINES - len(lines)).to_list()
            if len(lines) >= 5 or sum(map(len, lines)) > BLOCK_BYTES:
                break
        return "\n".join(lines)

    @cached_property
    def first_lines(self) -> list[str]:
        lines = [line for raw in self.head.split("\n") if (line := raw.strip())]
        if not lines:
            raise InputError(f"{self.name} is empty. Give a file with a header and some rows.")
        return lines

    def blocks(self, size: int | None = None) -> Iterator[Chunk]:
        """Every line in a column `text`, about `size` bytes at a time."""
        line, rest, newline = 1, "", None
        for piece, is_last in self._decoded(size or BLOCK_BYTES):
            newline = newline or ("\r" if "\n" not in piece and "\r" in piece.rstrip() else "\n")
            text = rest + piece.replace("\r", "\n" if newline == "\r" else "")
            if is_last:
                # Old Windows programs end a file with Ctrl-Z.
                is_ended = piece.removesuffix("\x1a").endswith(("\n", "\r"))
                text = text.removesuffix("\x1a").rstrip("\n")
            lines = pl.Series("text", [text]).str.split("\n").explode()
            self._check(text, lines, line)
            if not is_last:
                lines, rest = lines.head(-1), lines[-1]
            elif not is_ended:
                self.unended_line = line + len(lines) - 1
            if len(lines):
                yield Chunk.of(lines.to_frame(), self.name, line, "line")
            line += len(lines)

    def lines(self) -> Iterator[Chunk]:
        """The lines that are not blank, trimmed."""
        for block in self.blocks():
            text = block.frame["text"].str.strip_chars()
            yield replace(block, frame=text.to_frame()).filter((text != "").to_numpy())

    def skip_lines(self, lines: np.ndarray, problem: str) -> None:
        """Count `lines` as broken. A last line that is cut short only gets a warning."""
        if len(lines) and lines[-1] == self.unended_line > 1:
            self.state.skip_cut_line(self.name, lines[-1])
            lines = lines[:-1]
        if len(lines):
            self.state.skip(len(lines), f"{self.name}, line {lines[0]} {problem}.")

    def _decoded(self, size: int) -> Iterator[tuple[str, bool]]:
        """The text in pieces, each with whether it is the last."""
        line, encoding, is_last = 1, "", False
        decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder("utf-8")()
        with opened(self.file, self.state.settings) as stream:
            while not is_last:
                piece, is_last = stream.read(size), not stream.peek(1)
                # A file can be ASCII for millions of lines before it shows its encoding.
                if encoding not in _WIDE:
                    piece = decoder.getstate()[0] + piece
                    encoding, errors = self._encoding_of(piece)
                    decoder = codecs.getincrementaldecoder(encoding)(errors)
                try:
                    text = decoder.decode(piece, is_last)
                except UnicodeDecodeError as error:
                    if encoding in _WIDE:
                        raise self.file.unreadable(error) from error
                    line += piece.count(b"\n", 0, error.start)
                    is_utf8 = codecs.lookup(encoding).name == "utf-8"
                    wanted = "not UTF-8" if is_utf8 else f"neither UTF-8 nor {encoding}"
                    raise InputError(
                        f"{self.name}, line {line} is {wanted}. Mend it, or check read.encoding."
                    ) from error
                yield text.translate(_AS_WINDOWS) if decoder.errors == _ESCAPE else text, is_last
                # Only a stated encoding can fail at a line.
                line += text.count("\n") if self.state.settings.encoding else 0

    def _encoding_of(self, piece: bytes) -> tuple[str, str]:
        """Unicode comes before a stated encoding, which a model keeps for its later files too."""
        if piece.isascii() and b"\0" not in piece:
            return "ascii", "strict"
        found = chardet.detect(
            piece.translate(_WITHOUT_CONTROLS),
            max_bytes=len(piece) + 1,
            include_encodings=("utf-8", "utf-8-sig", *_WIDE),
            no_match_encoding=None,
            compat_names=False,
        )["encoding"]
        if found is None and self.state.settings.encoding is not None:
            return self.state.settings.encoding, "strict"
        if found is None:
            self.state.notices.warn(
                f"{self.name} is not UTF-8, so it is read as Windows-1252. "
                "State any other encoding, as in --set read.encoding=gb18030."
            )
            return "utf-8", _ESCAPE
        return found, "strict" if found in _WIDE else "backslashreplace"

    def _check(self, text: str, lines: pl.Series, first: int) -> None:
        if (nul := text.find("\0")) >= 0:
            line = first + text.count("\n", 0, nul)
            raise InputError(
                f"{self.name} is neither text nor a known format: line {line} has a NUL byte. "
                "Save it as CSV, JSON Lines or Parquet."
            )
        most = self.state.settings.max_line_bytes
        if len(too_long := (lines.str.len_bytes() > most).arg_true()):
            raise InputError(
                f"{self.name}, line {first + too_long[0]} is longer than {most:,} bytes. "
                "If that is real data, raise read.max_line_bytes."
            )
