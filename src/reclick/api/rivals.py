"""What a model is compared against, on its own rows or users: another model, or given lists."""

from dataclasses import replace

import numpy as np
import polars as pl

from reclick.api import scoring
from reclick.api.runs import warn
from reclick.api.scoring import Scored
from reclick.data import (
    Chunk,
    Notices,
    Pipeline,
    Source,
    as_ids,
    as_lists,
    attach,
    refreshed,
    sources,
)
from reclick.errors import InputError
from reclick.metrics.bootstrap import Floats
from reclick.metrics.catalogue import Hits
from reclick.model.predictor import Predictor
from reclick.recommendation.next_period import NextPeriod


def scores_of_model(
    rival: Predictor,
    predictor: Predictor,
    scored: Scored,
    data: Source,
    events: Source | None,
    join: Source | None,
) -> Floats:
    """The rival's scores for the very same samples. It gets the events and tables it can use."""
    schema = rival.pipeline.schema
    if schema.real_labels != predictor.pipeline.schema.real_labels:
        raise InputError("One model predicts clicks and the other values. Compare two of a kind.")
    events, join = _usable(rival, events, join)
    if scored.samples.items is not None:
        rows = _with_the_same_negatives(rival, predictor.pipeline, scored, data)
        return scoring.predict(rival, rows, events, join)[0]
    theirs = scoring.score_labelled(rival, data, events, join)
    if not np.array_equal(theirs.samples.of_outcome(0).labels, scored.samples.of_outcome(0).labels):
        raise InputError(
            "The two models take different labels from these rows. Compare two that were trained "
            "for the same label."
        )
    return theirs.scores


def hits_of_model(
    rival: Predictor, period: NextPeriod, scored: Scored, events: Source | None, join: Source | None
) -> Hits | None:
    """For the very same users and catalogue. None if the rival has no user or no item."""
    if len(rival.pipeline.keys) < 2:
        return None
    pipeline = refreshed(rival.pipeline, *_usable(rival, events, join), Notices())
    theirs = period.for_another(pipeline, scored.rows)
    return theirs.hits_of_model(replace(rival, pipeline=pipeline))


def hits_of_lists(table: Chunk, period: NextPeriod, pipeline: Pipeline) -> Hits:
    picks = as_lists(table, pipeline, period.users["user"], period.rules.items)
    if missing := len(period.users) - len(np.unique(picks.users)):
        warn(
            [
                f"{missing:,} of the {len(period.users):,} users who are measured have no list in "
                f"{table.name}. It gets 0 for them."
            ],
            stacklevel=6,
        )
    return period.hits(picks)


def _usable(
    rival: Predictor, events: Source | None, join: Source | None
) -> tuple[Source | None, Source | None]:
    pipeline = rival.pipeline
    return events if pipeline.schema.reads_events else None, join if pipeline.tables else None


def _with_the_same_negatives(
    rival: Predictor, first: Pipeline, scored: Scored, data: Source
) -> pl.DataFrame:
    """The first model's samples as plain rows, since the rival would draw other negatives."""
    table, item = sources.read(data, first.settings.read, schema=first.schema), first.keys["item"]
    key = table.require(item, "it is the item")
    frame = table.frame.with_columns(as_ids(table.frame[key]))
    attributes = (table.find(column.name) for column in rival.pipeline.schema.attributes("item"))
    of_items = [name for name in attributes if name]
    described = frame.select(frame[name] for name in [key, *of_items])
    rows = frame.drop(of_items)[scored.samples.rows].with_columns(scored.column(item).alias(key))
    return attach(rows, described.filter(described[key].is_last_distinct()), key)
