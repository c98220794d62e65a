"""A model folder that is followed: each new version is loaded and checked, and then served."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reclick.api.requests import Scorer
from reclick.data import Notices, with_newer
from reclick.errors import ReclickError, first_line
from reclick.journal import Journal, JournalError
from reclick.model import folder, format
from reclick.model.devices import resolve_device
from reclick.model.storage import reading
from reclick.serving.http.feed import Feed, log
from reclick.serving.http.settings import ServerSettings
from reclick.settings import for_reading

_SECONDS_TO_RETRY = 60

_Stamp = tuple[Path, frozenset[tuple[str, int, int]]]
"""A version's place, and its files' names, sizes and times. A name alone would miss a folder that
was replaced by another, and a copy that has been completed."""


@dataclass(frozen=True)
class Served:
    """All that a request reads of a model. It keeps this one, whatever is switched meanwhile."""

    version: str
    scorer: Scorer


class LiveModel:
    def __init__(
        self, path: Path, settings: ServerSettings, check: Callable[[Scorer], object],
        journal: Journal, pause: Callable[[], object],
    ) -> None:  # fmt: skip
        """`check` raises for a version that cannot be served."""
        self._journal, self._pause, self._lock = journal, pause, threading.Lock()
        self.path, self._settings, self._check = path.expanduser(), settings, check
        self.switches = self.failures = 0
        self.problem: str | None = None
        """Why the folder's current version is not the one that is served."""
        self._failed: tuple[_Stamp | None, float] = None, 0.0
        while True:
            self._stamp = self._look()
            try:
                self.feed = self._load(self._stamp[0])
                break
            except ReclickError:
                if self._look() == self._stamp:
                    raise
        # Scoring does not wait for a journal that is away.
        with suppress(JournalError):
            self.feed.catch_up(journal)
        self.served = Served(self._stamp[0].name, self.feed.scorer)

    def follow(self) -> None:
        """Take in the journal's new events."""
        with self._lock:
            self.feed.catch_up(self._journal)
            self.served = replace(self.served, scorer=self.feed.scorer)

    def refresh(self) -> bool:
        """Switch if the folder has. Gives whether a version was read, even in vain."""
        stamp = None
        try:
            stamp = self._look()
            if stamp == self._stamp:
                self.problem = None
                return False
            if stamp == self._failed[0] and time.monotonic() < self._failed[1]:
                return False
            feed, before = self._load(stamp[0]), self.served.version
            feed.catch_up(self._journal)
            with self._lock:
                # What came meanwhile may have been acknowledged.
                feed.catch_up(self._journal)
                self.feed, self.served = feed, Served(stamp[0].name, feed.scorer)
        except Exception as error:  # Whatever is wrong with it, the old version goes on.
            self._fail(stamp, error)
            return stamp is not None
        log.info("%s: version %s takes over from %s.", self.path, self.served.version, before)
        self._stamp, self.problem = stamp, None
        self.switches += 1
        return True

    def _fail(self, stamp: _Stamp | None, error: Exception) -> None:
        problem = str(error) if isinstance(error, ReclickError) else first_line(error)
        if problem != self.problem:
            self.failures += 1
            log.warning(
                "%s: version %s goes on serving. %s", self.path, self.served.version, problem
            )
        wait = _SECONDS_TO_RETRY / (10 if isinstance(error, JournalError) else 1)
        self.problem, self._failed = problem, (stamp, time.monotonic() + wait)

    def _look(self) -> _Stamp:
        place = folder.current_version(self.path).path.resolve()
        with reading(place):
            files = {file.name: file.stat() for file in place.iterdir()}
        return place, frozenset((n, s.st_size, s.st_mtime_ns) for n, s in files.items())

    def _load(self, place: Path) -> Feed:
        settings, notices = self._settings, Notices()
        state, _ = format.read_version(folder.Version(place), resolve_device(settings.device))
        pipeline = for_reading(state.pipeline, settings.reading)
        pipeline = with_newer(pipeline, settings.events, settings.join, notices)
        for notice in notices.warnings:
            log.warning("%s", notice)
        scorer = Scorer(replace(state.predictor(), pipeline=pipeline), settings.max_list)
        scorer.warm_up()
        self._check(scorer)
        return Feed(scorer, state.lineage.cursor, settings.max_list, self._pause)
