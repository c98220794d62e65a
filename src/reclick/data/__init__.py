"""From files, frames and requests to batches. Other packages import from here alone."""

from reclick.data.batches.feed import Feed
from reclick.data.batches.order import (
    MOST_ROWS_OF_A_USER,
    BatchRows,
    BatchUsers,
    by_users,
    count_users,
)
from reclick.data.batches.remembered import remembering_batches
from reclick.data.batches.samples import Batch, Samples
from reclick.data.features.base import Query
from reclick.data.io import output, sources
from reclick.data.io.readers.arrow import as_polars
from reclick.data.io.sources import ArrowStream, Source, rereadable
from reclick.data.live.fresh import Fresh, FreshEvents
from reclick.data.live.period import Cursor, Settled, labelled, with_descriptions
from reclick.data.live.told import EventBatch, EventReader, Told
from reclick.data.load.cache import prepare_with_cache
from reclick.data.load.id_lists import IdList, Ids, read_id_list
from reclick.data.load.other_systems import (
    Scores,
    as_lists,
    as_scores,
    of_measured_rows,
    read_other_system,
)
from reclick.data.load.scoring_data import (
    blocks_to_score,
    check_event_attributes,
    labelled_rows,
    refreshed,
    with_newer,
)
from reclick.data.load.training_data import Prepared
from reclick.data.load.update_data import UpdateData, load_update
from reclick.data.parse import lists
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.times import CALENDAR_TIMES_FROM
from reclick.data.parse.values import as_ids, codes
from reclick.data.pipeline.files import StoredPipeline, migrated, write_pipeline
from reclick.data.pipeline.id_dropout import IdDropout
from reclick.data.pipeline.item_scores import item_scores
from reclick.data.pipeline.parts import Spelled, parts_of
from reclick.data.pipeline.picks import Picks, ranks
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.pipeline.profile import Drift, Profile
from reclick.data.pipeline.rules import Rules
from reclick.data.pipeline.unseen import UnseenCounts
from reclick.data.requests.encoder import OF_THE_CONTEXT, RequestEncoder
from reclick.data.requests.events import event_columns
from reclick.data.requests.records import FieldError, Record, Records
from reclick.data.requests.values import read_time
from reclick.data.schema import names
from reclick.data.schema.history_settings import Seconds
from reclick.data.schema.names import in_name_order, name_order
from reclick.data.schema.notices import Notices
from reclick.data.schema.outcomes import column_of, score_column
from reclick.data.schema.roles import ENTITIES, SINGLE_ROLES, Column, Role, Schema
from reclick.data.state.encoder import UNKNOWN, Encoder, table_of
from reclick.data.state.settings import DataSettings
from reclick.data.state.tables import attach, look_up
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.columns import NO_TIME, IdColumn
from reclick.data.store.fingerprint import fingerprint, row_hashes
from reclick.data.store.periods import Period, PeriodRule, cut_periods, ledger_entries
from reclick.data.store.rows import Rows
from reclick.data.store.split import TEST, TRAIN, VALID, split

__all__ = [
    "CALENDAR_TIMES_FROM",
    "ENTITIES",
    "MOST_ROWS_OF_A_USER",
    "NO_TIME",
    "OF_THE_CONTEXT",
    "SINGLE_ROLES",
    "TEST",
    "TRAIN",
    "UNKNOWN",
    "VALID",
    "ArrowStream",
    "Batch",
    "BatchRows",
    "BatchUsers",
    "Chunk",
    "Column",
    "Cursor",
    "DataSettings",
    "Drift",
    "Encoder",
    "EventBatch",
    "EventReader",
    "Feed",
    "FieldError",
    "Fresh",
    "FreshEvents",
    "IdColumn",
    "IdDropout",
    "IdList",
    "Ids",
    "Notices",
    "Period",
    "PeriodRule",
    "Picks",
    "Pipeline",
    "Prepared",
    "Profile",
    "Query",
    "Record",
    "Records",
    "RequestEncoder",
    "Role",
    "Rows",
    "Rules",
    "Samples",
    "Schema",
    "Scores",
    "Seconds",
    "Settled",
    "Source",
    "Spelled",
    "StoredPipeline",
    "Told",
    "UnseenCounts",
    "UpdateData",
    "VocabularySettings",
    "as_ids",
    "as_lists",
    "as_polars",
    "as_scores",
    "attach",
    "blocks_to_score",
    "by_users",
    "check_event_attributes",
    "codes",
    "column_of",
    "count_users",
    "cut_periods",
    "event_columns",
    "fingerprint",
    "in_name_order",
    "item_scores",
    "labelled",
    "labelled_rows",
    "ledger_entries",
    "lists",
    "load_update",
    "look_up",
    "migrated",
    "name_order",
    "names",
    "of_measured_rows",
    "output",
    "parts_of",
    "prepare_with_cache",
    "ranks",
    "read_id_list",
    "read_other_system",
    "read_time",
    "refreshed",
    "remembering_batches",
    "rereadable",
    "row_hashes",
    "score_column",
    "sources",
    "split",
    "table_of",
    "with_descriptions",
    "with_newer",
    "write_pipeline",
]
