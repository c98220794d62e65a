"""Reading a whole source into coded rows, one chunk at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from reclick.data import sources
from reclick.data.coded_rows import CodedRows
from reclick.data.history import HistorySettings
from reclick.data.notices import Notices
from reclick.data.read_settings import ReadSettings
from reclick.data.reading import with_order
from reclick.data.rows import Rows
from reclick.data.schema import Schema
from reclick.data.sources import Log, Source
from reclick.data.table import Table


@dataclass(frozen=True)
class Loader:
    schema: Schema
    settings: ReadSettings
    notices: Notices

    def chunks(self, source: Source | Log, to_score: bool = False) -> Iterator[Table]:
        if isinstance(source, Log):
            return source.chunks(self.schema)
        return sources.chunks(
            source, self.settings, self.notices, schema=self.schema, to_score=to_score
        )

    def load(
        self,
        source: Source | Log,
        typed: Callable[[Table], Rows],
        to_train: HistorySettings | None = None,
        first: int = 0,
    ) -> tuple[CodedRows, str]:
        """The rows, and the source's name. Rows `to_train` on get an order, from `first` on."""
        name = ""

        def pieces() -> Iterator[Rows]:
            nonlocal name, first
            for table in self.chunks(source):
                name, rows = table.name, typed(table)
                yield rows if to_train is None else with_order(table, rows, to_train, first)
                first += len(rows)

        return CodedRows.of(pieces()), name
