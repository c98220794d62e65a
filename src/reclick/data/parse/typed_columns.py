"""Giving each column of a table the one type that its role has everywhere downstream."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.parse import clocks, lists, times, values
from reclick.data.parse.cells import BadValueError, reject
from reclick.data.parse.chunk import Chunk
from reclick.data.schema.roles import Column
from reclick.errors import InputError


class BadRowsError(InputError):
    """Some rows of a table hold a bad value, and the others could do without them."""

    def __init__(self, problem: str, table: Chunk, bad: NDArray[np.bool_]) -> None:
        super().__init__(problem)
        self.problem, self.table, self.bad = problem, table, bad


@contextmanager
def locating(table: Chunk, name: str) -> Iterator[None]:
    """Turn a bad value of a column into an error that names the file, the row and the column."""
    try:
        yield
    except BadValueError as error:
        problem = f"{table.where(error.row)}: column {name!r} {error}"
        if error.bad is None or len(error.bad) != len(table):
            raise InputError(problem) from None
        raise BadRowsError(problem, table, error.bad.to_numpy()) from None


def conform(
    table: Chunk, columns: Iterable[Column], time_format: str | None = None
) -> pl.DataFrame:
    """Those of `columns` that `table` has, typed, under the names that the schema gives them."""
    typed = []
    for column in columns:
        name = table.find(column.name)
        if name is not None and column.role != "ignored" and not (column.built or column.derived):
            stated = column.model_copy(update={"comma": table.comma}) if table.comma else column
            with locating(table, name):
                found = typed_column(table.frame[name], stated, time_format)
            if column.clock and (clock := table.find(column.clock)):
                with locating(table, clock):
                    found = clocks.combined(found, clocks.as_clocks(table.frame[clock]))
            typed.append(found.alias(column.name))
    return pl.DataFrame(typed, height=table.frame.height)


def typed_column(raw: pl.Series, column: Column, time_format: str | None) -> pl.Series:
    match column.role:
        case "label" if column.threshold is not None:
            return (values.as_real_labels(raw, column.comma) >= column.threshold).cast(pl.Int8)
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
            return lists.as_lists(raw, column.separator)
        case "vector":
            return lists.as_vectors(raw, column.width, column.separator)
        case _:
            return values.as_ids(raw, column.missing)


def require_filled(table: Chunk, typed: pl.Series, why: str) -> None:
    with locating(table, typed.name):
        reject(typed, typed.is_null(), f"but {why}. Fill it in, or remove the row.")
