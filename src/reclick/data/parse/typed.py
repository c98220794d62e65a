"""From a chunk to typed rows: each column gets the type of its role, and is checked."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.arrays.groups import changes
from reclick.data.parse import clocks, lists, numbers, spellings, times, values
from reclick.data.parse.cells import BadValueError, reject
from reclick.data.parse.chunk import Chunk
from reclick.data.schema import names
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.outcomes import Outcome
from reclick.data.schema.roles import ENTITIES, Column, Role, Schema, is_of_events
from reclick.errors import InputError

_LABELS = ("label", "outcome")


@dataclass(frozen=True)
class TypedChunk:
    frame: pl.DataFrame
    schema: Schema
    labels: pl.Series | None
    """None for rows that are only to be scored. All 1 for events."""
    times: pl.Series
    """Microseconds, or a stated order; null where there is neither."""
    files: NDArray[np.int64]
    """The place of each row's file among `file_names`."""
    file_names: tuple[str, ...]

    def __len__(self) -> int:
        return self.frame.height

    def get(self, role: Role) -> pl.Series | None:
        name = self.schema.name_of(role)
        return self.frame[name] if name is not None and name in self.frame.columns else None

    def __getitem__(self, role: Role) -> pl.Series:
        values = self.get(role)
        if values is None:
            raise KeyError(role)
        return values

    def take(self, run: slice) -> "TypedChunk":
        labels = None if self.labels is None else self.labels[run]
        return replace(
            self, frame=self.frame[run], labels=labels, times=self.times[run], files=self.files[run]
        )

    @property
    def needs_negatives(self) -> bool:
        return self.schema.events and self.labels is not None and bool((self.labels > 0).all())


class BadRowsError(InputError):
    """Some rows of a chunk hold a bad value. They can be skipped, and the rest still read."""

    def __init__(self, problem: str, chunk: Chunk, bad: NDArray[np.bool_]) -> None:
        super().__init__(problem)
        self.chunk, self.bad = chunk, bad


@contextmanager
def locating(chunk: Chunk, name: str) -> Iterator[None]:
    """Turn a bad value of a column into an error that names the file, the row and the column."""
    try:
        yield
    except BadValueError as error:
        problem = f"{chunk.where(error.row)}: column {name!r} {error}"
        if error.bad is None or len(error.bad) != len(chunk):
            raise InputError(problem) from None
        raise BadRowsError(problem, chunk, error.bad.to_numpy()) from None


def conform(
    chunk: Chunk, columns: Iterable[Column], time_format: str | None = None
) -> pl.DataFrame:
    """Those of `columns` that `chunk` has, typed, under the names that the schema gives them."""
    typed = []
    for column in columns:
        name = chunk.find(column.name)
        if name is not None and column.role != "ignored" and not (column.built or column.derived):
            stated = column.model_copy(update={"comma": chunk.comma}) if chunk.comma else column
            with locating(chunk, name):
                if _has_open_decimal_mark(chunk, column):
                    numbers.refuse_doubtful_dots(chunk.frame[name])
                found = typed_column(chunk.frame[name], stated, time_format)
            if column.clock and (clock := chunk.find(column.clock)):
                with locating(chunk, clock):
                    found = clocks.combined(found, clocks.as_clocks(chunk.frame[clock]))
            typed.append(found.alias(column.name))
    return pl.DataFrame(typed, height=chunk.frame.height)


def _has_open_decimal_mark(chunk: Chunk, column: Column) -> bool:
    is_amount = column.role in ("number", "weight") or column.real or column.threshold is not None
    return is_amount and chunk.comma is None and column.comma != "decimals after dots"


def typed_column(raw: pl.Series, column: Column, time_format: str | None) -> pl.Series:
    raw = raw if column.as_written else spellings.decoded(raw)
    respelled = (lambda ids: ids) if column.as_written else spellings.without_exponents
    match column.role:
        case "label" | "outcome" if column.has_gaps:
            return _label_with_gaps(raw, column)
        case "label" if column.kinds is not None:
            return values.as_kind_labels(raw, column.kinds)
        case "label" if column.out_of is not None:
            return (values.as_counts(raw) > 0).cast(pl.Int8)
        case "label" if column.threshold is not None:
            amounts = numbers.comparable(values.as_real_labels(raw, column.comma).to_numpy())
            return pl.Series(raw.name, amounts >= numbers.comparable(column.threshold), pl.Int8)
        case "label" if column.real:
            return values.as_real_labels(raw, column.comma)
        case "label":
            return values.as_labels(raw)
        case "weight":
            return values.as_weights(raw, column.comma)
        case "time":
            return times.as_times(raw, time_format)
        case "number":
            return values.as_numbers(raw, column.comma)
        case "list":
            return respelled(lists.as_lists(raw, column.separator))
        case "vector":
            return lists.as_vectors(raw, column.width, column.separator)
        case _:
            return values.as_ids(respelled(raw), column.missing)


def _label_with_gaps(raw: pl.Series, column: Column) -> pl.Series:
    gaps = values.gaps_in(raw)
    raw = raw.cast(pl.Float64 if raw.dtype.is_numeric() else pl.String)
    filled = raw.set(gaps, 0.0 if raw.dtype.is_numeric() else "0")
    label = column.model_copy(update={"role": "label", "has_gaps": False})
    return typed_column(filled, label, None).set(gaps, None)


def require_filled(chunk: Chunk, typed: pl.Series, why: str) -> None:
    with locating(chunk, typed.name):
        reject(typed, typed.is_null(), f"but {why}. Fill it in, or remove the row.")


def read_rows(
    chunk: Chunk, schema: Schema, labelled: bool, looked_up: Collection[str] = ()
) -> TypedChunk:
    """Type the columns of `chunk`. Those in `looked_up` may be absent: a stored table has them."""
    for column in schema.given:
        if column.name not in looked_up:
            chunk.require(column.name, f"the model was trained on it{where_from(column)}")
    columns = [column for column in _used(schema, labelled) if column.role not in _LABELS]
    frame = conform(chunk, columns, schema.time_format)
    if labelled and schema.outcomes:
        frame = frame.with_columns(_outcome(chunk, schema, each) for each in schema.outcomes)
    _check_sequences(chunk, frame, schema)
    time = schema.name_of("time")
    times = (
        frame[time]
        if time in frame.columns
        else pl.repeat(None, frame.height, dtype=pl.Int64, eager=True)
    )
    labels = _labels(chunk, schema) if labelled else None
    file_names = tuple(Path(name).name for name, _ in chunk.origins)
    rows = TypedChunk(frame, schema, labels, times, chunk.files, file_names)
    if rows.needs_negatives:
        _require_items(chunk, rows["item"], labels)
    return rows


def _outcome(chunk: Chunk, schema: Schema, outcome: Outcome) -> pl.Series:
    """Null where it is masked. A kind of event is 1 in its own rows, until it has been matched."""
    found = pl.repeat(None, len(chunk), dtype=pl.Float64, eager=True)
    if not outcome.kinds and chunk.find(outcome.name):
        found = conform(chunk, [schema[outcome.name]]).to_series()
    elif outcome.kinds and (name := chunk.find(schema.labels[0])):
        found = values.as_kinds(chunk.frame[name]).is_in(outcome.kinds)
        # A cart says nothing of whether its item would have been bought.
        found = found.set(~found, None) if schema.kinds and not schema.kinds.shown else found
    elif outcome is schema.outcomes[0]:
        found = _labels(chunk, schema)
    return found.cast(pl.Float64).alias(outcome.key)


def where_from(column: Column) -> str:
    keys = " and ".join(column.joined_by)
    return f"; it came from a table by {keys}, which --join can bring" if keys else ""


def _require_items(chunk: Chunk, items: pl.Series, labels: pl.Series | None) -> None:
    """An event may be anonymous. One of another kind, such as a search, may have no item."""
    lacking = items.is_null() if labels is None else items.is_null() & (labels == 1)
    with locating(chunk, items.name):
        reject(items, lacking, "but every event needs its item. Fill it in, or remove the row.")


def check_values(chunk: Chunk, schema: Schema, labelled: bool) -> None:
    """Raise as `read_rows` would for a bad value, whichever columns `chunk` has."""
    frame = conform(chunk, _used(schema, labelled), schema.time_format)
    _check_sequences(chunk, frame, schema)
    if labelled and schema.events:
        labels = _labels(chunk, schema)
        if (item := schema.keys["item"]) in frame.columns:
            _require_items(chunk, frame[item], labels.clip(1))
    if labelled and (time := schema.name_of("time")) in frame.columns:
        require_filled(chunk, frame[time], "the row needs its time")


def with_order(
    chunk: Chunk, rows: TypedChunk, history: HistorySettings, first: int = 0
) -> TypedChunk:
    """Rows to train on: each with its time, or with its place, counted from `first`."""
    if rows.schema.name_of("time"):
        require_filled(chunk, rows.times, "every training row needs its time")
    elif history.ordered:
        places = np.arange(len(rows))
        if rows.schema.impressions:
            # The two halves of a row of counts must not see each other.
            places = np.maximum.accumulate(places * changes(chunk.files, chunk.lines))
        return replace(rows, times=pl.Series(first + places))
    return rows


def read_events(chunk: Chunk, schema: Schema) -> TypedChunk:
    """Events for histories: a user, an item, and perhaps a time, a label and attributes."""
    roles = [
        "time",
        *_LABELS,
        *["group"] * bool(schema.kinds),
        *["weight"] * bool(schema.impressions),
    ]
    wanted = [c for c in schema.columns if c.role in roles or is_of_events(c)]
    for entity in ENTITIES:
        chunk.require(str(schema.name_of(entity)), f"an event needs its {entity}")
    # The others stay in the schema, so that none is taken for a label.
    columns = (
        c if c in wanted else c.model_copy(update={"role": "ignored"}) for c in schema.columns
    )
    schema = schema.model_copy(update={"columns": tuple(columns), "events": True, "sequences": ()})
    return read_rows(chunk, schema, labelled=True, looked_up=[column.name for column in wanted])


def _used(schema: Schema, labelled: bool) -> list[Column]:
    unused = set() if labelled else {*_LABELS, "position", "weight", "time", "group"}
    unused -= {*schema.timing}
    return [column for column in schema.columns if column.role not in unused]


def label_column(chunk: Chunk, schema: Schema) -> Column | None:
    name = schema.name_of("label")
    if name and (chunk.find(name) or not (schema.events or schema.kinds)):
        return schema[name]
    # Held-out rows may be labelled although the training events were not.
    unclaimed = set(chunk.frame.columns) - {column.name for column in schema.columns}
    found = names.named_for("label", unclaimed)
    return Column(name=found[0], role="label", reason="") if found else None


def _labels(chunk: Chunk, schema: Schema) -> pl.Series:
    if (label := label_column(chunk, schema)) is None:
        if not schema.events:
            chunk.require(schema.labels[0], "it says which kind of event a row is")
        return pl.repeat(1, chunk.frame.height, dtype=pl.Int8, eager=True)
    chunk.require(label.name, "it is the label")
    return conform(chunk, [label]).to_series().fill_null(0)


def _check_sequences(chunk: Chunk, frame: pl.DataFrame, schema: Schema) -> None:
    for sequence in schema.sequences:
        present = [name for name in sequence if name in frame.columns]
        for name in present[1:]:
            sizes = lists.lengths(frame[name])
            with locating(chunk, name):
                reject(
                    sizes,
                    sizes != lists.lengths(frame[present[0]]),
                    f"values, but {present[0]!r} has another number. They describe the same "
                    "events, so make them equally long.",
                )
