"""Measuring a model on given rows: alone, in slices, and beside the simple rules or a rival."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reclick.api import rivals, scoring
from reclick.api.runs import warn
from reclick.api.scoring import Scored
from reclick.data import (
    TEST,
    Chunk,
    Notices,
    Pipeline,
    Scores,
    Source,
    as_scores,
    of_measured_rows,
    read_other_system,
    sources,
)
from reclick.errors import InputError, suggest
from reclick.evaluation import evidence, slices
from reclick.metrics import CATALOGUE_METRICS, Metrics
from reclick.metrics.assessment import assess
from reclick.metrics.bootstrap import Floats
from reclick.metrics.catalogue import Hits
from reclick.model.predictor import Predictor
from reclick.recommendation import baselines
from reclick.recommendation.next_period import NextPeriod, is_later

_BY_FREQUENCY = "frequency:"
_MOST_USERS = 10_000


def evaluate(
    predictor: Predictor,
    data: Source,
    events: Source | None,
    join: Source | None,
    against: Predictor | Scores | None,
    by: Sequence[str],
) -> Metrics:
    pipeline = predictor.pipeline
    counted = [name.removeprefix(_BY_FREQUENCY) for name in by if name.startswith(_BY_FREQUENCY)]
    for name in counted:
        if name not in (choices := slices.id_columns(pipeline)):
            raise InputError(f"The model counts no IDs in {name!r}. {suggest(name, choices)}")
    by_value = [name for name in by if not name.startswith(_BY_FREQUENCY)]
    if against is not None:
        data = sources.rereadable(data)
        events, join = (
            each if each is None else sources.rereadable(each) for each in (events, join)
        )
    rival = against if isinstance(against, Predictor) else None
    table = None
    if against is not None and not isinstance(against, Predictor):
        table = _other_system(pipeline, against, data)
    columns = [*by_value, pipeline.keys["item"]] if rival and pipeline.schema.events else by_value

    scored = scoring.score_labelled(predictor, data, events, join, list(dict.fromkeys(columns)))
    rival_scores = None
    if rival is not None:
        rival_scores = rivals.scores_of_model(rival, predictor, scored, data, events, join)
    if table is not None and not scored.rows.needs_negatives:
        table = of_measured_rows(table, scored.rows, pipeline, data)
        rival_scores, table = as_scores(table, len(scored.rows)), None
    if table is not None and table.frame.width == 1:
        raise InputError(
            "Events have no negative rows, so one score for each cannot be compared. Give the "
            "other system's lists: a file with a user, an item, and a rank or a score."
        )
    period = _next_period(scored)
    if isinstance(period, str):
        if table is not None:
            raise InputError(
                f"The lists in {table.name} cannot be measured: {period}. Give later events."
            )
        return _without_catalogue(_of_rows(scored, rival_scores, by_value, counted), scored, period)
    theirs = rivals.hits_of_model(rival, period, scored, events, join) if rival else None
    if table is not None:
        theirs = rivals.hits_of_lists(table, period, pipeline)
    ours = period.hits_of_model(replace(predictor, pipeline=scored.pipeline))
    return _with_catalogue(_of_rows(scored, rival_scores, by_value, counted), period, ours, theirs)


def _other_system(pipeline: Pipeline, given: Scores, data: Source) -> Chunk:
    """A name that is no path is a column of the data."""
    notices = Notices()
    if isinstance(given, str) and not Path(given).expanduser().exists():
        table = sources.read(data, pipeline.settings.read, schema=pipeline.schema)
        if (name := table.find(given)) is None:
            raise InputError(
                f"{given} does not exist: it is no model, no file, and no column of {table.name}. "
                + suggest(given, table.frame.columns)
            )
        return replace(table, frame=table.frame[name].to_frame(), unmended=None)
    table = read_other_system(pipeline, given, notices)
    warn(notices.warnings, stacklevel=5)
    return table


def _next_period(scored: Scored) -> NextPeriod | str:
    period = NextPeriod.of(scored.pipeline, scored.rows, _MOST_USERS)
    if isinstance(period, str):
        return period
    if period.is_in_the_log:
        return "the model's log holds these events already, so its lists leave their items out"
    if scored.pipeline.schema.name_of("time") and not is_later(scored.pipeline, scored.rows):
        warning = (
            "The model was trained on events from after the first of these, so its metrics may be "
            "too high. Measure it on a later period."
        )
        warn([warning], stacklevel=5)
    return period


def _of_rows(
    scored: Scored, rival: Floats | None, by_value: Sequence[str], counted: Sequence[str]
) -> Metrics:
    pipeline, samples, scores = scored.pipeline, scored.samples, scored.scores
    truth = evidence.truth_of(samples, pipeline)
    roles = {column.name: column.role for column in pipeline.schema.columns}
    asked = [slices.by_values(c, roles.get(c.name)) for c in map(scored.column, by_value)]
    asked += [slices.by_frequency(pipeline, samples, name) for name in counted]
    usual = [
        slices.by_frequency(pipeline, samples, name)
        for name in slices.main_id_columns(pipeline)
        if name not in counted
    ]
    return assess(truth, scores, rival) | {
        **evidence.sampling_of(samples),
        **evidence.assess_outcomes(pipeline, samples, list(scored.outcome_scores.T)),
        "unseen": scored.unseen,
        "drift": scored.drift,
        "resampled": truth.unit,
        "slices": evidence.slices(asked, truth, scores, rival, with_lists=True)
        + evidence.slices(usual, truth, scores, rival),
        **evidence.plots(truth, scores),
    }


def _without_catalogue(metrics: Metrics, scored: Scored, reason: str) -> Metrics:
    if scored.rows.needs_negatives:
        metrics["undefined"] |= dict.fromkeys(CATALOGUE_METRICS, reason)
        metrics |= {str(name): None for name in CATALOGUE_METRICS}
    rules = baselines.of_rows(scored.pipeline, scored.rows, TEST, scored.samples, scored.scores)
    return metrics | {"baselines": rules}


def _with_catalogue(
    metrics: Metrics, period: NextPeriod, ours: Hits, theirs: Hits | None
) -> Metrics:
    metrics = ours.metrics | period.facts | metrics
    metrics["intervals"] |= ours.intervals
    if theirs is not None:
        against = metrics["against"] = theirs.metrics | metrics.get("against", {})
        against["intervals"] = theirs.intervals | against.get("intervals", {})
        metrics["difference"] = ours.less(theirs) | metrics.get("difference", {})
    return metrics | {"baselines": baselines.of_catalogue(period, ours)}
