"""The interface of every reader, and the state that the readers of one source share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.io.settings import ReadSettings
from reclick.data.parse.chunk import Chunk, concatenate
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import ColumnSettings
from reclick.errors import InputError

CHUNK_BYTES = 32_000_000
_SKIP_HINT = "To skip such rows, pass --set read.skip_broken=true."


@dataclass
class ReadState:
    settings: ReadSettings
    notices: Notices
    to_score: bool = False
    """Whether the rows are read for scoring, in which case none may be dropped."""
    format: str | None = None
    columns: Sequence[str] = ()
    label: str | None = None
    """The format, columns and label to expect: those of training, or else of the first file."""
    stated: ColumnSettings | None = None
    """For a log whose schema is still to be inferred: the roles that the user gave."""
    broken: int = 0
    first_broken: str = ""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many rows were left out, by the reason that a note gives."""

    def skip(self, count: int, problem: str) -> None:
        """Count broken rows, if they are to be skipped. `problem` describes the first."""
        if not self.settings.skip_broken:
            raise InputError(f"{problem} Mend or remove that line. {_SKIP_HINT}")
        self.broken += count
        self.first_broken = self.first_broken or problem

    def skip_cut_line(self, name: str, line: int) -> None:
        fate = "scored as empty" if self.to_score else "skipped"
        self.notices.warn(f"{name}, line {line} is the last and is cut short, so it is {fate}.")

    def with_blanks(self, chunk: Chunk, lines: NDArray[np.int64]) -> Chunk:
        """Rows to score keep their places, so each skipped line becomes an empty row."""
        if not self.to_score or not len(lines):
            return chunk
        files = np.full(len(lines), chunk.files[0] if len(chunk) else 0)
        blanks = replace(chunk, frame=chunk.frame.clear(len(lines)), files=files, lines=lines)
        both = concatenate([chunk, blanks])
        return both.take(np.argsort(both.lines, kind="stable"))

    def check_width(self, name: str, width: int) -> None:
        if width > self.settings.max_columns:
            raise InputError(
                f"{name} has {width:,} columns, and the limit is {self.settings.max_columns:,}. "
                "If that is real data, raise read.max_columns."
            )


class Reader(ABC):
    """Reads one file or frame as chunks."""

    kind: str
    """The name of the format of a file that follows no published layout."""

    def __init__(self, name: str, state: ReadState) -> None:
        self.name, self.state = name, state

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The names in the header. Empty if there is no header."""

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """The rows in chunks of bounded size. There is always at least one chunk."""


def rows_that_fit(frame: pl.DataFrame) -> int:
    """How many rows like these make a chunk."""
    return max(int(CHUNK_BYTES * frame.height / max(frame.estimated_size(), 1)), 1)
