"""Plain tables, which follow no published layout."""

from collections.abc import Iterator

from reclick.data.io.layouts.base import Format, is_headerless
from reclick.data.io.readers import Reader
from reclick.data.io.readers.csv import CsvReader
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError


class _AnyHeaderless(Format):
    def recognises(self, reader: Reader) -> bool:
        return isinstance(reader, CsvReader) and bool(reader.cells) and not reader.has_header

    def fits(self, reader: Reader) -> bool:
        return is_headerless(reader, reader.state.settings.names)

    def read(self, reader: Reader) -> Iterator[Chunk]:
        assert isinstance(reader, CsvReader)
        state = reader.state
        names = list(state.settings.names)
        if state.columns and not names:
            if state.format != self.name:
                raise InputError(f"{reader.name} has no header. Add the columns' names.")
            names = list(state.columns)
        if len(names) == reader.width + 1 and state.to_score and state.label in names:
            names.remove(state.label)
        if names and len(names) != reader.width:
            raise InputError(
                f"{reader.name} has no header and {reader.width} columns, but {len(names)} are "
                f"expected: {', '.join(names)}. Add a header."
            )
        if not names:
            names = [f"column_{at + 1}" for at in range(reader.width)]
            state.notices.note(
                f"{reader.name} has no header, so its columns are column_1 to {names[-1]}. "
                "Name them with --set read.names=A,B,C."
            )
        return reader.chunks(names)


HEADERLESS = _AnyHeaderless("headerless")
PLAIN = ("csv", "jsonl", "parquet", "arrow", "xlsx", "frame")
FORMATS = (HEADERLESS, *map(Format, PLAIN))
