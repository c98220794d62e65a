"""From bytes to rows: compression, text, and the containers that any data may come in."""

from reclick.data.io.readers.columnar import ArrowMessages, Columnar
from reclick.data.io.readers.content import Content, Reading
from reclick.data.io.readers.delimited import Delimited
from reclick.data.io.readers.json_lines import JsonLines
from reclick.data.io.readers.streams import Stored, opened
from reclick.data.io.readers.workbook import Workbook
from reclick.errors import InputError

__all__ = ["Content", "Reading", "Stored", "content_of"]


def content_of(stored: Stored, reading: Reading) -> Content:
    """The first bytes decide, whatever the name says."""
    with opened(stored, reading.settings) as stream:
        start = stream.read(512)
    if start.startswith((b"PAR1", b"ARROW1\0")):
        return Columnar(stored, reading, "parquet" if start[0] == ord("P") else "arrow")
    if start.startswith(b"\xff\xff\xff\xff"):
        return ArrowMessages(stored, reading)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Workbook(stored, reading)
    if start[257:262] == b"ustar" and b"\0" in start[:100]:
        raise InputError(f"{stored.name} is a tar archive. Unpack it, and name the log in it.")
    text = Delimited(stored, reading)
    forced = reading.settings.format
    if forced == "jsonl" or (forced != "csv" and JsonLines.begins(text.first_lines)):
        return JsonLines(stored, reading)
    return text
