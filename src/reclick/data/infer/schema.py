"""Inferring the schema of a log and of the tables joined to it."""

from reclick.data.infer import counts, event_kinds, histories, time_roles
from reclick.data.infer.draft import Draft
from reclick.data.infer.joins import Join
from reclick.data.parse import times
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import BadRowsError, check_values, conform
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import ColumnSettings, Schema
from reclick.errors import InputError


def infer_schema(
    log: Chunk,
    joined: list[Chunk],
    settings: ColumnSettings,
    history: HistorySettings,
    real_labels: bool,
    notices: Notices,
) -> tuple[Schema, list[Join]]:
    if not real_labels:
        log, settings = event_kinds.with_kinds(log, settings, notices)
        if not any(hint.kinds for hint in log.hints):
            log, settings = counts.with_counts(log, settings, notices)
    elif settings.event or settings.shown or settings.impressions:
        raise InputError(
            "Kinds of event and counts of impressions are for clicks, and this loss learns a "
            "value. Drop their settings, or choose another --loss."
        )
    rows = len(log)
    while True:
        # What an earlier round said of rows that are now left out no longer holds.
        said = Notices()
        try:
            draft = Draft.start(log, joined, settings)
            schema = _infer(draft, settings, history, real_labels, said)
        except BadRowsError as error:
            # Where most rows are bad, the fault lies with the column.
            if not log.skips_broken or error.chunk is not log or 2 * (~error.bad).sum() < rows:
                raise
            log = log.filter(~error.bad)
            continue
        if not 0 < len(whole := _unbroken(log, schema)) < len(log):
            notices.extend(said)
            return schema, draft.joins
        log = whole


def _unbroken(log: Chunk, schema: Schema) -> Chunk:
    """Without the rows that training will skip, which must have no say in the roles."""
    while log.skips_broken and len(log):
        try:
            check_values(log, schema, labelled=True)
            break
        except BadRowsError as error:
            log = log.filter(~error.bad)
    return log


def _infer(
    draft: Draft,
    settings: ColumnSettings,
    history: HistorySettings,
    real_labels: bool,
    notices: Notices,
) -> Schema:
    log = draft.log
    events = draft.settle_label(settings.threshold, real_labels, notices)
    time_format = draft.settle_time(settings.time_format or log.time_format)
    draft.settle_clock(settings.clock, time_format)
    draft.add_kinds(log)
    for join in draft.joins:
        draft.add_kinds(join.table, join.entity)
    histories.link(draft, settings.history)
    builds_histories = histories.can_build(draft, history)
    if events or builds_histories:
        draft.find_attributes(events, notices)
    if builds_histories:
        histories.add_built(draft, history.columns)
    if history.length == 0:
        histories.drop(draft)
    if (time := draft.name_of("time")) and time_format != times.COUNTER:
        moments = conform(log, [draft.columns[time]], time_format).to_series()
        time_roles.note_strays(moments, notices)
        if settings.time_features:
            derived = time_roles.derived_columns(moments, draft.columns)
            draft.columns |= {column.name: column for column in derived}
    draft.note_ids(notices)
    schema = Schema(
        columns=draft.in_order(),
        events=events,
        format=log.format,
        time_format=time_format,
        sequences=histories.sequences(draft),
    )
    if all(column.derived for column in schema.features):
        reasons = "; ".join(f"{c.name}: {c.reason}" for c in schema.columns if c.role == "ignored")
        raise InputError(
            f"{log.name} has no column to learn from ({reasons or 'only a label'}). "
            "Add some, or list one under columns.category or columns.number."
        )
    return schema
