"""Reading `--label click,like`: what kind each outcome is, and which can only follow another."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from reclick.arrays import Array
from reclick.data.infer.event_kinds import kind_counts
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.numbers import comma_use
from reclick.data.parse.typed import conform, locating
from reclick.data.parse.values import gaps_in, label_numbers
from reclick.data.schema.notices import Notices
from reclick.data.schema.outcomes import Outcome, OutcomeSettings
from reclick.data.schema.roles import Column, ColumnSettings, Schema
from reclick.errors import InputError, suggest

_MANY_ZEROS = 0.05
_FEWEST_FOLLOWERS = 10
_BY_CHANCE = 1e-4
_NONE = "none"


def named_outcomes(log: Chunk, label: str | None) -> list[str]:
    """Empty for one label. Columns come as the log spells them."""
    if label is None or "," not in label or log.find(label):
        return []
    given = [log.find(name) or name.lower() for name in map(str.strip, label.split(",")) if name]
    if len(set(given)) < max(len(given), 2):
        raise InputError(f"--label {label} must name two or more outcomes, and each one once.")
    columns = [name for name in given if name in log.frame.columns]
    if 0 < len(columns) < len(given):
        absent = next(name for name in given if name not in columns)
        raise InputError(
            f"{log.name} has no column {absent!r}. The outcomes must all be columns, or all be "
            f"kinds of event. {suggest(absent, log.frame.columns)}"
        )
    return given


def for_the_first(
    log: Chunk, settings: ColumnSettings, named: Sequence[str]
) -> tuple[Chunk, ColumnSettings]:
    """The rows and settings from which the schema is inferred as for one label."""
    if named[0] not in log.frame.columns:
        return log, settings.model_copy(update={"label": named[0]})
    for name in (name for name in named if name in map(log.find, settings.ignore)):
        raise InputError(f"Column {name!r} is given as both label and ignored. Keep one.")
    stated = {"label": named[0], "ignore": (*settings.ignore, *named[1:])}
    has_first = ~gaps_in(_filled_somewhere(log, named[0])).to_numpy()
    return log.filter(has_first), settings.model_copy(update=stated)


def with_outcomes(
    schema: Schema, log: Chunk, named: Sequence[str], settings: OutcomeSettings
) -> Schema:
    """`schema` was inferred for the first of them."""
    if schema.impressions or (schema.events and not schema.kinds):
        what = "counts of impressions" if schema.impressions else "positive events alone"
        raise InputError(
            f"{log.name} holds {what}, and several outcomes need a row for each impression, or a "
            "column with the kind of each event. Train a model for each outcome."
        )
    if schema.kinds:
        return _of_kinds(schema, log, named)
    others = {name: _column(log, name, settings.loss.get(name)) for name in named[1:]}
    others[named[0]] = schema[named[0]].model_copy(update={"has_gaps": True})
    outcomes = [Outcome(name=named[0], real=schema.real_labels)]
    for name in named[1:]:
        loss = settings.loss.get(name) or _usual_loss(log, others[name])
        outcomes.append(Outcome(name=name, loss=loss, real=others[name].real))
    columns = tuple(others.get(column.name, column) for column in schema.columns)
    return schema.model_copy(update={"columns": columns, "outcomes": tuple(outcomes)})


def _filled_somewhere(log: Chunk, name: str) -> pl.Series:
    values = log.frame[name]
    if values.dtype.is_nested() or gaps_in(values).all():
        raise InputError(f"Column {name!r} of {log.name} holds no label. Drop it from --label.")
    return values


def _column(log: Chunk, name: str, loss: str | None) -> Column:
    values = _filled_somewhere(log, name)
    numbers = label_numbers(values.filter(~gaps_in(values)))
    # Text that is no number counts as a slip in a 0/1 column, and is refused with its row.
    is_binary = bool(numbers.drop_nulls().is_in([-1.0, 0.0, 1.0]).all()) and numbers.count() > 0
    is_real = not is_binary if loss is None else loss != "bce"
    with locating(log, name):
        comma = comma_use(values, log.comma) if is_real else None
    reason = "you said so; " + ("a value" if is_real else "0 or 1")
    column = Column(
        name=name, role="outcome", reason=reason, real=is_real, comma=comma, has_gaps=True
    )
    conform(log, [column])
    return column


def _usual_loss(log: Chunk, column: Column) -> str:
    if not column.real:
        return "bce"
    amounts = conform(log, [column]).to_series().drop_nulls().to_numpy()
    return "ziln" if amounts.min() == 0 and (amounts == 0).mean() > _MANY_ZEROS else "mse"


def _of_kinds(schema: Schema, log: Chunk, named: Sequence[str]) -> Schema:
    label = schema[schema.labels[0]]
    assert label.kinds is not None
    counts, outcomes = kind_counts(log.frame[label.name]), []
    for name in named:
        kinds = (name,) if name in counts else tuple(name.split("+"))
        for kind in (kind for kind in kinds if kind not in counts):
            raise InputError(
                f"There is no column {kind!r}, and no such kind of event in {label.name!r}. "
                + suggest(kind, counts)
            )
        outcomes.append(Outcome(name=name, kinds=kinds))
    found, listed = label.kinds, ", ".join(named)
    reason = f"kinds of event; each of {listed} labels its {' or '.join(found.shown)}"
    if not found.shown:
        predicted = tuple(dict.fromkeys(kind for each in outcomes for kind in each.kinds))
        others = tuple(kind for kind in found.others if kind not in predicted)
        found = found.model_copy(update={"predicted": predicted, "others": others})
        reason = f"kinds of event; the rows of {listed} are each the positives of an outcome"
    label = label.model_copy(update={"kinds": found, "reason": reason})
    columns = tuple(label if column.name == label.name else column for column in schema.columns)
    return schema.model_copy(update={"columns": columns, "outcomes": tuple(outcomes)})


def check_settings(settings: OutcomeSettings, named: Sequence[str]) -> None:
    for key, given in settings:
        parents = [each for each in given.values() if key == "after" and each != _NONE]
        for name in (name for name in (*given, *parents) if name not in named):
            hint = suggest(name, named) if named else "Name several, as in --label click,like."
            raise InputError(f"outcomes.{key} names {name!r}, which is no outcome. {hint}")
    if named and named[0] in settings.loss:
        raise InputError(f"The first outcome, {named[0]!r}, has the loss of --loss. Set that.")


def with_parents(
    schema: Schema, labels: Mapping[str, Array], settings: OutcomeSettings, notices: Notices
) -> Schema:
    """An outcome follows the rarest other one that it never comes without, unless by chance."""
    counts = {name: int(np.count_nonzero(each > 0)) for name, each in labels.items()}

    def follows(child: Outcome, parent: Outcome) -> bool:
        own, theirs = labels[child.name], labels[parent.name]
        rate = counts[parent.name] / max(int(np.count_nonzero(~np.isnan(theirs))), 1)
        return (
            not (parent.real or child.loss == "mse")
            and _FEWEST_FOLLOWERS <= counts[child.name] < counts[parent.name]
            and rate ** counts[child.name] < _BY_CHANCE
            and not np.any((own > 0) & (theirs == 0))
        )

    outcomes = []
    for at, child in enumerate(schema.outcomes):
        after = settings.after.get(child.name)
        if after is None and not (schema.events or (at == 0 and child.real)):
            found = [each.name for each in schema.outcomes if follows(child, each)]
            if after := min(found, key=counts.__getitem__, default=None):
                notices.note(
                    f"{child.name} never comes without {after}, so its score is a product with "
                    f"that of {after}. To undo that: --set outcomes.after.{child.name}={_NONE}."
                )
        outcomes.append(child.model_copy(update={"after": None if after == _NONE else after}))
    if schema.events and any(each.after for each in outcomes):
        raise InputError("outcomes.after needs impressions, and this log has none. Drop it.")
    return schema.model_copy(update={"outcomes": tuple(outcomes)})
