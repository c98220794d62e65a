"""Tables that are no more than their container."""

from collections.abc import Iterator

from reclick.data.io.layouts.base import Format, is_headerless
from reclick.data.io.readers import Content
from reclick.data.io.readers.delimited import Delimited
from reclick.data.parse.chunk import Chunk
from reclick.errors import InputError


class _Headerless(Format):
    def recognises(self, content: Content) -> bool:
        return isinstance(content, Delimited) and bool(content.cells) and not content.has_header

    def fits(self, content: Content) -> bool:
        return is_headerless(content, content.reading.settings.names)

    def read(self, content: Content) -> Iterator[Chunk]:
        assert isinstance(content, Delimited)
        reading = content.reading
        names = list(reading.settings.names)
        if reading.columns and not names:
            if reading.format != self.name:
                raise InputError(f"{content.name} has no header. Add the columns' names.")
            names = list(reading.columns)
        if len(names) == content.width + 1 and reading.to_score and reading.label in names:
            names.remove(reading.label)
        if names and len(names) != content.width:
            raise InputError(
                f"{content.name} has no header and {content.width} columns, but {len(names)} are "
                f"expected: {', '.join(names)}. Add a header."
            )
        if not names:
            names = [f"column_{at + 1}" for at in range(content.width)]
            reading.notices.note(
                f"{content.name} has no header, so its columns are column_1 to {names[-1]}. "
                "Name them with --set read.names=A,B,C."
            )
        return content.tables(names)


HEADERLESS = _Headerless("headerless")
PLAIN = ("csv", "jsonl", "parquet", "arrow", "xlsx", "frame")
FORMATS = (HEADERLESS, *map(Format, PLAIN))
