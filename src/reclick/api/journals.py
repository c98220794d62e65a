"""A journal's events as the next period of a model, or as a frame."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from reclick.api.runs import warn
from reclick.data import (
    NO_TIME,
    Cursor,
    EventBatch,
    EventReader,
    Notices,
    Pipeline,
    Rows,
    Seconds,
    Settled,
    Told,
    labelled,
    read_time,
    with_descriptions,
)
from reclick.errors import AlreadyTrainedError, InputError, ReclickError
from reclick.journal import Entry, Journal, open_journal
from reclick.journal.reading import ENTRIES_AT_ONCE, batches_of, hold_for
from reclick.settings import StrPath

_SECONDS_TO_SETTLE = 3600
_NUMBERS = "\0number"


@dataclass(frozen=True)
class JournalPeriod:
    pipeline: Pipeline
    """With the attributes that the events bring."""
    rows: Rows
    cursor: Cursor


def next_period(
    place: StrPath, pipeline: Pipeline, cursor: Cursor, settle: float | str | None,
    since: date | str | float | None, notices: Notices,
) -> JournalPeriod:  # fmt: skip
    wait = _seconds_to_settle(pipeline, settle)
    with open_journal(str(place)) as journal:
        page = journal.read(0, 0)
        cursor = cursor.within(page.identity)
        batches = list(_batches(journal, pipeline, cursor, page.head, notices))
    if cursor.position < page.trimmed:
        notices.warn(f"{journal.name} has been trimmed of events that this model lacks.")
    told = [each.told for each in batches if len(each.told)]
    before = time.time_ns() // 1000 - round(wait * 1e6) if wait else NO_TIME
    found = Settled.of(Told.concat(told), page.head, before) if told else None
    if found is None or not len(found.told):
        raise AlreadyTrainedError(
            f"{journal.name} has no event that this model lacks. Nothing was changed."
            if found is None
            else f"None of the {found.waiting:,} new events in {journal.name} has settled: a click "
            f"may follow for {wait:,.0f} seconds. Run this later, or with a shorter --settle.",
            wholly=True,
        )
    if found.waiting:
        notices.note(f"{found.waiting:,} events have not settled, and wait for the next update.")
    chosen = found.told
    if since is not None:
        chosen = chosen.take(chosen.rows.times >= read_time(pipeline.schema, since))
        if not len(chosen):
            raise InputError(f"No settled event is from {since} or later. Give an earlier --since.")
        notices.note(f"{len(found.told) - len(chosen):,} events before --since are left out.")
    name = f"the journal up to {datetime.fromtimestamp(found.end // 10**6, UTC):%Y-%m-%d %H:%M:%S}"
    return JournalPeriod(
        with_descriptions(pipeline, chosen, batches),
        labelled(chosen, pipeline, name, notices),
        found.cursor(cursor, pipeline, batches),
    )


def trim(place: StrPath, model: Path) -> None:
    """The model is saved by now, so a journal that is away fails nothing."""
    try:
        with open_journal(str(place)) as journal:
            hold_for(model, journal)
            journal.trim()
    except ReclickError as error:
        warn([f"{error} The next update will trim it."])


def as_frame(place: StrPath, pipeline: Pipeline, notices: Notices) -> pl.DataFrame:
    schema, arms = pipeline.schema, dict[int, str | None]()
    with open_journal(str(place)) as journal:
        head = journal.read(0, 0).head
        batches = list(_batches(journal, pipeline, Cursor(), head, notices))
        for entries in _pages(journal, 0, head):
            arms |= {number: arm for entry in entries for number, _, arm in entry.numbered()}
    if not (parts := [each.told for each in batches if len(each.told)]):
        raise InputError(f"{journal.name} holds no events.")
    told = Told.concat(parts)
    rows = labelled(told.with_numbers(_NUMBERS), pipeline, journal.name, notices)
    known = {column.name for column in schema.columns}
    frame = rows.decoded(name for name in rows.store.columns if name in known)
    if (time_column := schema.name_of("time")) is not None:
        frame = frame.with_columns(frame[time_column].cast(pl.Datetime("us")))
    label = schema.kinds.name if schema.kinds else next(iter(schema.labels), "label")
    labels = {each.name: rows.outcome(each) for each in schema.outcomes}
    labels = labels or {label: np.asarray(rows.labels)}
    numbers = rows.column(_NUMBERS).series()
    return frame.with_columns(
        *(pl.Series(name, np.array(each), nan_to_null=True) for name, each in labels.items()),
        pl.Series("arm", [arms[number] for number in numbers], pl.String),
    )


def _seconds_to_settle(pipeline: Pipeline, settle: float | str | None) -> float:
    if settle is not None:
        try:
            return TypeAdapter(Seconds).validate_python(settle)
        except ValidationError:
            raise InputError(f"--settle is {settle!r}. Give seconds, or as in 30m or 1d.") from None
    kinds, delays = pipeline.schema.kinds, pipeline.settings.outcomes.delay.values()
    usual = 0 if pipeline.schema.events else (kinds and kinds.window) or _SECONDS_TO_SETTLE
    return max([usual, *delays])


def _pages(journal: Journal, after: int, head: int) -> Iterator[list[Entry]]:
    while after < head and (entries := journal.read(after, ENTRIES_AT_ONCE).entries):
        yield [entry for entry in entries if entry.position <= head]
        after = entries[-1].position


def _batches(
    journal: Journal, pipeline: Pipeline, cursor: Cursor, head: int, notices: Notices
) -> Iterator[EventBatch]:
    reader = EventReader.to_train(pipeline, pipeline.settings.read.max_list_length)
    for entries in _pages(journal, cursor.position, head):
        yield from batches_of(entries, reader, cursor, notices.warn)
