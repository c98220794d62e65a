"""A journal's entries as a model reads them, and what a model folder needs the journal to keep."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from reclick.data import Cursor, EventBatch, EventReader, FieldError, Records
from reclick.journal.base import Entry, Journal
from reclick.model import folder, format

ENTRIES_AT_ONCE = 200
_BYTES_AT_ONCE = 1 << 22


def batches_of(
    entries: Sequence[Entry], reader: EventReader, cursor: Cursor, warn: Callable[[str], object]
) -> Iterator[EventBatch]:
    """Of the events that the model lacks. A model trained anew may be unable to read some."""
    if len(entries) > 1 and sum(len(entry.text) for entry in entries) > _BYTES_AT_ONCE:
        yield from _by_halves(entries, reader, cursor, warn)
        return
    taken = set(cursor.taken)
    found = (event for entry in entries for event in entry.numbered())
    if not (own := [each for each in found if each[0] > cursor.position and each[0] not in taken]):
        return
    numbers, records, _ = zip(*own, strict=True)
    try:
        yield reader.read(Records.of("events", records), np.array(numbers))
    except FieldError as error:
        if len(entries) > 1:
            yield from _by_halves(entries, reader, cursor, warn)
        else:
            warn(f"A batch of {len(own):,} events in the journal is passed over: {error}")


def _by_halves(
    entries: Sequence[Entry], reader: EventReader, cursor: Cursor, warn: Callable[[str], object]
) -> Iterator[EventBatch]:
    for half in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
        yield from batches_of(half, reader, cursor, warn)


def hold_for(model: Path, journal: Journal) -> None:
    """Keep the events that any version of the folder lacks, since a rollback may need them."""
    identity = journal.read(0, 0).identity
    stored = (format.facts_of(each).get("lineage", {}) for each in folder.kept(model))
    cursors = (Cursor(**each.get("cursor", {})).within(identity) for each in stored)
    journal.hold(str(model.resolve()), min((each.position for each in cursors), default=0))
