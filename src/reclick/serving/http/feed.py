"""One version of a model, following the journal from where its own events end."""

import logging
from collections.abc import Callable

from reclick.api.requests import Scorer
from reclick.data import Cursor, EventReader, FreshEvents
from reclick.journal import Journal
from reclick.journal.reading import ENTRIES_AT_ONCE, batches_of

log = logging.getLogger("reclick.serving")


class Feed:
    """Its state follows from the journal alone, so every server and every restart agrees."""

    def __init__(
        self, scorer: Scorer, cursor: Cursor, longest: int, pause: Callable[[], object]
    ) -> None:
        self._own, self._stored, self._pause = scorer, cursor, pause
        self._reader = EventReader.to_count(scorer.encoder.pipeline, longest)
        self.checker = EventReader.to_train(scorer.encoder.pipeline, longest)
        self._start(cursor.journal)

    def _start(self, journal: str) -> None:
        self._cursor = cursor = self._stored.within(journal)
        self._events = FreshEvents(self._own.encoder.pipeline, cursor.items, self._pause)
        self._position, self._is_whole = cursor.position, True
        self.scorer = self._own.with_fresh(self._events.now) if cursor.items else self._own

    def catch_up(self, journal: Journal) -> None:
        """`scorer` gains all that the journal had when this was called."""
        if not self._is_whole:
            self._start(self._cursor.journal)
        head = None
        while head is None or self._position < head:
            page = journal.read(self._position, ENTRIES_AT_ONCE)
            has_begun = self._position > self._cursor.position
            if page.identity != self._cursor.journal or (
                has_begun and not page.follows(self._position)
            ):
                if has_begun:
                    log.warning("%s has lost events, and is read again.", journal.name)
                self._start(page.identity)
                head = None
                continue
            if not page.entries:
                return
            head, self._is_whole = head or page.head, False
            for batch in batches_of(page.entries, self._reader, self._cursor, log.warning):
                self._pause()
                self._events.add(batch)
            self._position, self._is_whole = page.entries[-1].position, True
            self.scorer = self._own.with_fresh(self._events.now)
