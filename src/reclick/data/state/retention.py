"""What an update drops of the events and the tables."""

import polars as pl

from reclick.data.parse.values import distinct
from reclick.data.schema.history_settings import BUILT_LENGTH
from reclick.data.schema.roles import Entity
from reclick.data.state.events import EventLog
from reclick.data.state.shared import SharedState
from reclick.data.state.tables import AttributeTable, Tables
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.data.store.split import TRAIN

# Where users never repeat an item, their past also says which items are no negatives.
_EVENTS_KEPT_FOR_NEGATIVES = 1000


def known_ids(state: SharedState, settings: VocabularySettings) -> dict[Entity, pl.Series]:
    """The users and the items that are left, where vocabularies evict any."""
    evicts = bool(settings.evict_after or settings.max_ids)
    vocabularies = {e: state.encoder.vocabularies[key] for e, key in state.keys.items()}
    # A hashed table has a place for every ID.
    return {e: each.known for e, each in vocabularies.items() if evicts and not each.hashed}


def without_the_past(
    state: SharedState, rows: Rows, settings: VocabularySettings
) -> tuple[EventLog | None, Tables]:
    """The log and the tables after an update with `rows`.

    Gone are the events that no later history can hold, and what the log told about users and items
    that the vocabularies have evicted. Joined tables stay whole.
    """
    log, known = state.log, known_ids(state, settings)
    if log is not None and "user" in known:
        log = log.filter((log.users.among(known["user"]) >= 0) | (log.parts != TRAIN))
    if log is not None:
        history = state.settings.history
        length = history.length or BUILT_LENGTH
        if state.schema.events and not log.has_repeats():
            length = max(length, _EVENTS_KEPT_FOR_NEGATIVES)
        start = int(rows.times.min()) - history.lag_in_microseconds if rows.is_timed else None
        log = log.trimmed(length, start)
    tables = {}
    for entity, table in state.tables.items():
        frame = table.frame
        if entity in known and not any(c.joined for c in state.schema.attributes(entity)):
            logged = [(log.users if entity == "user" else log.items).counted().ids] if log else []
            needed = KeyIndex(distinct(known[entity], *logged))
            frame = frame.filter(pl.Series(needed.find(frame.to_series()) >= 0))
        tables[entity] = AttributeTable.of(frame)
    return log, tables
