"""Reading CSV and TSV. Every value stays text here, so that no ID is mangled by a guess."""

import codecs
import csv
import io
import re
from collections import Counter

import numpy as np
import polars as pl

from reclick.data.kernels import count_fields
from reclick.errors import InputError, first_line

_SEPARATORS = "\t,;|"
_SNIFFED_BYTES = 1 << 18
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def read_delimited(raw: bytes, name: str) -> pl.DataFrame:
    """Parse text with a header row. A row with too few or too many fields is an error."""
    text = _as_utf8(raw, name)
    separator = _separator(text)
    try:
        return _parse(text, name, separator, quoted=True)
    except InputError:
        # A quote is an ordinary character where no value opens with one, and in much TSV.
        if separator != "\t" and re.search(f'(?m)(^|[{separator}])"'.encode(), text):
            raise
        return _parse(text, name, separator, quoted=False)


def _as_utf8(raw: bytes, name: str) -> bytes:
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw if raw.isascii() else raw.decode("utf-16" if utf16 else "utf-8-sig").encode()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line} is not UTF-8 text, and the file is not Parquet. "
            "Save it as UTF-8 CSV, TSV or Parquet."
        ) from error
    if b"\0" in text[:_SNIFFED_BYTES]:
        line = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise InputError(
            f"{name} is neither text nor Parquet: line {line} has a NUL byte. "
            "Save it as CSV, TSV or Parquet."
        )
    if b"\n" not in text:
        text = text.replace(b"\r", b"\n")
    if not text or text.isspace():
        raise InputError(f"{name} is empty. Give a file with a header and some rows.")
    return text if text.endswith(b"\n") else text + b"\n"


def _separator(text: bytes) -> str:
    """The separator that cuts the most lines into as many fields as the header."""
    head = np.frombuffer(text, np.uint8)[:_SNIFFED_BYTES]

    def merit(separator: str) -> tuple[float, int]:
        counts, _ = count_fields(head, ord(separator), True)
        counts = counts[counts > 0]
        if not len(counts):
            return -1.0, 0
        agreeing = float((counts == counts[0]).mean()) if counts[0] > 1 else -1.0
        return round(agreeing, 1), int(counts.max())

    return max(_SEPARATORS, key=merit)


def _parse(text: bytes, name: str, separator: str, quoted: bool) -> pl.DataFrame:
    counts, lines = count_fields(np.frombuffer(text, np.uint8), ord(separator), quoted)
    header_at = int(np.flatnonzero(counts)[0])
    counts, lines = counts[header_at:], lines[header_at:]
    _check_field_counts(counts, lines, name)
    if header_at:
        text = text.split(b"\n", header_at)[-1]
    header = _header(text, name, separator, quoted)
    try:
        frame = pl.read_csv(
            text,
            has_header=False,
            infer_schema=False,
            separator=separator,
            quote_char='"' if quoted else None,
        )
    except pl.exceptions.PolarsError as error:
        raise _stray_quotes(name, first_line(error)) from error
    if frame.shape != (len(counts), len(header)):
        raise _stray_quotes(name, "rows run into each other")
    frame.columns = header
    # A blank line is no row, except under a single column, where it is an empty value.
    is_row = counts != 0
    if len(header) == 1:
        is_row[: np.flatnonzero(is_row)[-1]] = True
    is_row[0] = False
    return frame.filter(pl.Series(is_row))


def _stray_quotes(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} cannot be read as CSV ({cause}). A value that contains a quote must be "
        "in quotes itself, with the inner quote doubled."
    )


def _check_field_counts(counts: np.ndarray, lines: np.ndarray, name: str) -> None:
    if counts[-1] < 0:
        raise InputError(f"{name}, line {lines[-1]} opens a quote that never closes. Close it.")
    broken = np.flatnonzero((counts != counts[0]) & (counts != 0))
    if len(broken):
        at = broken[0]
        fix = "Mend or remove that line."
        if len(broken) > max(np.count_nonzero(counts) / 2, 1):
            fix = "The first line must name every column; remove any title above it."
        raise InputError(
            f"{name}, line {lines[at]} has {counts[at]} fields, "
            f"but the header has {counts[0]}. {fix}"
        )


def _header(text: bytes, name: str, separator: str, quoted: bool) -> list[str]:
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")
    quote = '"' if quoted else None
    try:
        cells = [
            cell.strip() for cell in next(csv.reader(lines, delimiter=separator, quotechar=quote))
        ]
    except csv.Error as error:
        raise InputError(f"The first line of {name} is no header ({error}). Add one.") from error
    if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
        raise InputError(
            f"{name} has no header: its first line is numbers. Add the columns' names."
        )
    if len(cells) > 2 and cells.count("") >= len(cells) - 1:
        raise InputError(
            f"The first line of {name} names no columns. Remove what is above the header."
        )
    header = [cell or f"unnamed_{at + 1}" for at, cell in enumerate(cells)]
    column, times = Counter(header).most_common(1)[0]
    if times > 1:
        raise InputError(
            f"{name} has {times} columns called {column!r}. "
            "Its first line must give each column a name of its own."
        )
    return header
