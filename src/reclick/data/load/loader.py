"""Reading a whole source into coded rows, one chunk at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from reclick.data.io import sources
from reclick.data.io.settings import ReadSettings
from reclick.data.io.sources import Source, TrainingSource
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import TypedChunk, with_order
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema
from reclick.data.store.rows import Rows


@dataclass(frozen=True)
class Loader:
    schema: Schema
    settings: ReadSettings
    notices: Notices

    def chunks(self, source: Source | TrainingSource, to_score: bool = False) -> Iterator[Chunk]:
        if isinstance(source, TrainingSource):
            return source.chunks(self.schema)
        return sources.chunks(
            source, self.settings, self.notices, schema=self.schema, to_score=to_score
        )

    def load(
        self,
        source: Source | TrainingSource,
        typed: Callable[[Chunk], TypedChunk],
        to_train: HistorySettings | None = None,
        first: int = 0,
    ) -> tuple[Rows, str]:
        """The rows, and the source's name. Rows `to_train` on get an order, from `first` on."""
        name = ""

        def pieces() -> Iterator[TypedChunk]:
            nonlocal name, first
            for table in self.chunks(source):
                name, rows = table.name, typed(table)
                yield rows if to_train is None else with_order(table, rows, to_train, first)
                first += len(rows)

        return Rows.of(pieces()), name
