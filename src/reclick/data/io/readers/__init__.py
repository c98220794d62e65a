"""A reader for each kind of file, from its bytes to chunks of rows."""

from reclick.data.io.files import File, opened
from reclick.data.io.readers.arrow import ArrowStreamReader, ColumnarReader
from reclick.data.io.readers.base import Reader, ReadState
from reclick.data.io.readers.csv import CsvReader
from reclick.data.io.readers.excel import ExcelReader
from reclick.data.io.readers.jsonl import JsonLinesReader
from reclick.errors import InputError

__all__ = ["ReadState", "Reader", "reader_of"]


def reader_of(file: File, state: ReadState) -> Reader:
    """The file's first bytes choose the reader. Its name plays no part."""
    with opened(file, state.settings) as stream:
        start = stream.read(512)
    if start.startswith((b"PAR1", b"ARROW1\0")):
        return ColumnarReader(file, state, "parquet" if start[0] == ord("P") else "arrow")
    if start.startswith(b"\xff\xff\xff\xff"):
        return ArrowStreamReader(file, state)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return ExcelReader(file, state)
    if start[257:262] == b"ustar" and b"\0" in start[:100]:
        raise InputError(f"{file.name} is a tar archive. Unpack it, and name the log in it.")
    text = CsvReader(file, state)
    forced = state.settings.format
    if forced == "jsonl" or (forced != "csv" and JsonLinesReader.begins(text.first_lines)):
        return JsonLinesReader(file, state)
    return text
