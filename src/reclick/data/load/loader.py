"""Reading a whole source into coded rows, one chunk at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reclick.data.io import sources
from reclick.data.io.lookups import Lookup
from reclick.data.io.settings import ReadSettings
from reclick.data.io.sources import Source, TrainingSource
from reclick.data.load.kinds_of_event import settled, warn_of_new_kinds
from reclick.data.load.outcomes import as_known, with_showings_labelled
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.times import are_dates
from reclick.data.parse.typed import TypedChunk, with_order
from reclick.data.schema import names
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema
from reclick.data.store.rows import Rows
from reclick.forks import check_not_forked


@dataclass(frozen=True)
class Loader:
    schema: Schema
    settings: ReadSettings
    notices: Notices
    lookups: Sequence[Lookup] = ()
    lag: float = 0
    delays: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_not_forked()

    def chunks(self, source: Source | TrainingSource, to_score: bool = False) -> Iterator[Chunk]:
        if isinstance(source, TrainingSource):
            return source.chunks(self.schema, self.lookups)
        chunks = sources.chunks(
            source,
            self.settings,
            self.notices,
            schema=self.schema,
            to_score=to_score,
            lookups=self.lookups,
        )
        return map(self._checked_for_time, chunks)

    def _checked_for_time(self, chunk: Chunk) -> Chunk:
        """Rows may come without a time, so one under another name would be missed in silence."""
        time = self.schema.name_of("time")
        if time is None or "time" not in self.schema.timing or chunk.find(time):
            return chunk
        known = {chunk.find(column.name) for column in self.schema.columns}
        others = [name for name in chunk.frame.columns if name not in known]
        named = names.named_for("time", others)
        for name in (named or [each for each in others if are_dates(chunk.frame[each])])[:1]:
            self.notices.warn(
                f"{chunk.name} has {name!r}, but the model reads its times from {time!r}. So these "
                f"rows have no time, and count as later than every event. If {name!r} is their "
                f"time, rename it to {time!r}."
            )
        return chunk

    def load(
        self,
        source: Source | TrainingSource,
        typed: Callable[[Chunk], TypedChunk],
        to_train: HistorySettings | None = None,
        first: int = 0,
        are_events: bool = False,
        masks: bool = True,
    ) -> tuple[Rows, str]:
        """The rows, and the source's name. Rows `to_train` on get an order, from `first` on.

        Without `masks`, the caller passes them to `masked` once it knows more of the outcomes.
        """
        name, kinds, has_kinds = "", self.schema.kinds, False

        def pieces() -> Iterator[TypedChunk]:
            nonlocal name, first, has_kinds
            for table in self.chunks(source):
                name, rows = table.name, typed(table)
                if kinds and (column := table.find(self.schema.labels[0])):
                    has_kinds = True
                    if not isinstance(source, TrainingSource):
                        warn_of_new_kinds(table.frame[column], rows, name, self.notices)
                yield rows if to_train is None else with_order(table, rows, to_train, first)
                first += len(rows)

        rows = Rows.of(pieces())
        if kinds and has_kinds:
            rows = settled(rows, kinds, name, self.notices, are_events, self.lag)
            if kinds.shown and self.schema.outcomes and not are_events:
                rows = with_showings_labelled(rows, kinds, self.delays, name, self.notices)
        return self.masked(rows, name, are_events) if masks else rows, name

    def masked(self, rows: Rows, name: str, are_events: bool = False) -> Rows:
        if not self.schema.outcomes or rows.store.labels is None:
            return rows
        return as_known(
            rows, self.schema, self.delays, name, Notices() if are_events else self.notices
        )
