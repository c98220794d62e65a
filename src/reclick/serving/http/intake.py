"""POST /events: checking a batch, keeping it in the journal, and following that."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from reclick.data import Record, Records, Schema
from reclick.journal import Event, Journal, JournalError
from reclick.journal.reading import hold_for
from reclick.serving.http.bodies import EventsReply, JournalState
from reclick.serving.http.experiment import Arm, Experiment
from reclick.serving.http.feed import log
from reclick.serving.http.live import LiveModel

EVENT_ID = "event_id"
_LONGEST_ID = 200
_SECONDS_BETWEEN_HOLDS = 600


class Intake:
    def __init__(
        self, journal: Journal, models: Mapping[Arm, LiveModel], experiment: Experiment | None,
        pause: Callable[[], object],
    ) -> None:  # fmt: skip
        self._pause = pause
        self._journal, self._models, self._experiment = journal, models, experiment
        self._problem: str | None = None
        self._followed, self._held = time.monotonic(), -np.inf
        self.accepted = self.duplicates = 0

    def keep(self, events: Sequence[Record]) -> EventsReply:
        """Once this returns, the batch is durable. Every arm must be able to train on it."""
        records, now = Records.of("events", events), np.full(len(events), time.time_ns() // 1000)
        checkers = [model.feed.checker for model in self._models.values()]
        for checker in checkers:
            self._pause()
            checker.read(records, now)
        self._pause()
        schema = checkers[0].pipeline.schema
        spelled = records.spelled_as(schema)
        each = zip(
            _ids(spelled, schema), map(dict, events), self._arms(spelled, schema), strict=True
        )
        kept = self._journal.append([Event(*parts) for parts in each]) if events else 0
        self.accepted, self.duplicates = self.accepted + kept, self.duplicates + len(events) - kept
        return EventsReply(accepted=kept, duplicates=len(events) - kept)

    def _arms(self, records: Records, schema: Schema) -> list[Arm | None]:
        arms: dict[int, Arm] = {}
        if self._experiment and (at := records.having(self._experiment.column(schema).name)):
            arms = dict(zip(at, self._experiment.arms(records.take(at), schema), strict=True))
        return [arms.get(at) for at in range(len(records))]

    def follow(self) -> None:
        began = time.monotonic()
        try:
            for model in self._models.values():
                model.follow()
        except JournalError as error:
            if self._problem is None:
                log.warning("%s Scoring goes on without newer events.", error)
            self._problem = str(error)
            return
        if self._problem is not None:
            log.info("The journal is back.")
        self._problem, self._followed = None, began
        if began > self._held + _SECONDS_BETWEEN_HOLDS:
            with suppress(OSError, ValueError):
                for model in self._models.values():
                    hold_for(model.path, self._journal)
                self._held = began

    @property
    def state(self) -> JournalState:
        lag = round(time.monotonic() - self._followed, 3)
        return JournalState(kind=self._journal.kind, connected=not self._problem, lag_seconds=lag)


def _ids(records: Records, schema: Schema) -> list[str]:
    """A click may repeat its impression's row, ID and all, so the labels count too."""
    names = [column.name for column in schema.columns if column.role in ("label", "outcome")]
    found = []
    for at, row in enumerate(records.rows):
        given = row.get(EVENT_ID)
        if given is not None and (type(given) not in (int, str) or len(str(given)) > _LONGEST_ID):
            problem = f"must be a whole number, or text of up to {_LONGEST_ID} characters."
            raise records.error(at, EVENT_ID, problem)
        labels = (row.get(name) for name in names)
        found.append("" if given in (None, "") else json.dumps([str(given), *map(_plain, labels)]))
    return found


def _plain(label: object) -> str:
    """1, 1.0 and true are one label."""
    return f"{label:g}" if isinstance(label, int | float) else str(label)
