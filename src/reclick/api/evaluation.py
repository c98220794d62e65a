"""Measuring a model on given rows: alone, in slices, or against another model."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from reclick.api import scoring
from reclick.api.scoring import Scored
from reclick.data import Pipeline, Source, as_ids, attach, sources
from reclick.errors import InputError, suggest
from reclick.evaluation import evidence, slices
from reclick.metrics import Metrics
from reclick.metrics.assessment import assess
from reclick.metrics.bootstrap import Floats
from reclick.model.predictor import Predictor

_BY_FREQUENCY = "frequency:"


def evaluate(
    predictor: Predictor,
    data: Source,
    events: Source | None,
    join: Source | None,
    rival: Predictor | None,
    by: Sequence[str],
) -> Metrics:
    pipeline = predictor.pipeline
    counted = [name.removeprefix(_BY_FREQUENCY) for name in by if name.startswith(_BY_FREQUENCY)]
    for name in counted:
        if name not in (choices := slices.id_columns(pipeline)):
            raise InputError(f"The model counts no IDs in {name!r}. {suggest(name, choices)}")
    by_value = [name for name in by if not name.startswith(_BY_FREQUENCY)]
    columns, rival_scores = by_value, None
    if rival is not None:
        data = sources.rereadable(data)
        events, join = (
            each if each is None else sources.rereadable(each) for each in (events, join)
        )
        columns = [*by_value, pipeline.keys["item"]] if pipeline.schema.events else by_value

    scored = scoring.score_labelled(predictor, data, events, join, list(dict.fromkeys(columns)))
    if rival is not None:
        rival_scores = _rival_scores(rival, predictor, scored, data, events, join)
    truth, scores = evidence.truth_of(scored.samples, pipeline), scored.scores
    roles = {column.name: column.role for column in pipeline.schema.columns}
    asked = [slices.by_values(c, roles.get(c.name)) for c in map(scored.column, by_value)]
    asked += [slices.by_frequency(pipeline, scored.samples, name) for name in counted]
    usual = [
        slices.by_frequency(pipeline, scored.samples, name)
        for name in slices.main_id_columns(pipeline)
        if name not in counted
    ]
    return assess(truth, scores, rival_scores) | {
        "unseen": scored.unseen,
        "resampled": truth.unit,
        "slices": evidence.slices(asked, truth, scores, rival_scores, with_lists=True)
        + evidence.slices(usual, truth, scores, rival_scores),
        **evidence.plots(truth, scores),
    }


def _rival_scores(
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
    events, join = events if schema.reads_events else None, join if rival.pipeline.tables else None
    if scored.samples.items is not None:
        rows = _with_the_same_negatives(rival, predictor.pipeline, scored, data)
        return scoring.predict(rival, rows, events, join)[0]
    theirs = scoring.score_labelled(rival, data, events, join)
    if not np.array_equal(theirs.samples.labels, scored.samples.labels):
        raise InputError(
            "The two models take different labels from these rows. Compare two that were trained "
            "for the same label."
        )
    return theirs.scores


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
