"""Parsed chunks kept for a second pass: training reads its log to infer a schema, then to load."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from reclick import arrays
from reclick.data.parse.chunk import Chunk


class Recording:
    """Holds compressed chunks of text files and workbooks. Other formats are quick to reread."""

    def __init__(self) -> None:
        self._bytes = arrays.Growing()
        self._chunks: list[tuple[Chunk, slice, slice]] = []
        self.is_whole = True

    def of(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Yield `chunks`, and keep each."""
        for chunk in chunks:
            if len(chunk) and chunk.format != "xlsx":
                self.is_whole &= chunk.origins[chunk.files[0]].unit == "line"
            if len(chunk) and self.is_whole:
                places = pl.DataFrame({"files": chunk.files, "lines": chunk.lines})
                none = np.zeros(0, np.int64)
                rest = replace(chunk, frame=pl.DataFrame(), files=none, lines=none)
                self._chunks.append((rest, self._packed(chunk.frame), self._packed(places)))
            yield chunk

    def again(self) -> Iterator[Chunk]:
        """Yield the kept chunks. This works once, and frees their scratch file at the end."""
        packed, self._bytes = self._bytes.finish(), arrays.Growing()
        for rest, *spans in self._chunks:
            frame, places = (pl.read_ipc(packed[span].tobytes()) for span in spans)
            files, lines = (values.to_numpy() for values in places)
            yield replace(rest, frame=frame, files=files, lines=lines)

    def _packed(self, frame: pl.DataFrame) -> slice:
        start, content = self._bytes.rows, frame.write_ipc(None, compression="lz4")
        self._bytes.add(np.frombuffer(content.getvalue(), np.uint8))
        return slice(start, self._bytes.rows)
