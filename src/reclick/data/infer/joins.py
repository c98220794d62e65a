"""Matching joined tables to the log, and finding the columns that follow from a key."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import locating, typed_column
from reclick.data.parse.values import codes
from reclick.data.schema import names
from reclick.data.schema.roles import Column, Entity, Schema
from reclick.errors import InputError

_LEAST_REPEATS = 10


@dataclass(frozen=True)
class Join:
    """A table with one row for each user, or for each item."""

    table: Chunk
    entity: Entity
    key: str


def plan_join(table: Chunk, keys: Mapping[Entity, str], as_written: bool = False) -> Join:
    """Match `table` to the log's user or item column, and name its key as the log does."""
    found = {entity: table.find(key) for entity, key in keys.items()}
    if not any(found.values()):
        found = {e: next(iter(names.named_for(e, table.frame.columns)), None) for e in keys}
    matches = [(entity, name) for entity, name in found.items() if name is not None]
    if not matches:
        fix = f"Give it a column {' or '.join(map(repr, keys.values()))}."
        fix = fix if keys else "Name the log's column with --user or --item."
        raise InputError(
            f"{table.name} shares no user or item column with the log, and no other key that it "
            f"has one row for. {fix}"
        )
    # An item table may also name a user, its seller say: the key is the one that repeats least.
    entity, name = max(matches, key=lambda match: table.frame[match[1]].n_unique())
    with locating(table, name):
        key = Column(name=name, role=entity, reason="", as_written=as_written)
        ids = typed_column(table.frame[name], key, None)
    frame = table.frame.with_columns(ids).rename({name: keys[entity]})
    return Join(replace(table, frame=frame), entity, keys[entity])


def rename_clashes(joins: list[Join], log: Chunk) -> list[Join]:
    """A joined column whose name is taken gets `user_` or `item_` in front."""
    taken = set(log.frame.columns)
    renamed = []
    for join in joins:
        mapping = {}
        for name in join.table.frame.columns:
            mapping[name] = name
            while name != join.key and mapping[name] in taken:
                mapping[name] = f"{join.entity}_{mapping[name]}"
            taken.add(mapping[name])
        renamed.append(
            replace(join, table=replace(join.table, frame=join.table.frame.rename(mapping)))
        )
    return renamed


def as_trained(join: Join, schema: Schema) -> Join:
    """A table that comes at scoring time, its columns named as `rename_clashes` named them."""
    wanted = [column.name for column in schema.attributes(join.entity)]
    prefixed = {name: f"{join.entity}_{name}" for name in join.table.frame.columns}
    mapping = {old: new for old, new in prefixed.items() if new in wanted and new not in prefixed}
    table = replace(join.table, frame=join.table.frame.rename(mapping))
    if not any(map(table.find, wanted)):
        raise InputError(
            f"{table.name} has none of the {join.entity} columns that the model reads "
            f"({', '.join(wanted) or 'it reads none'}). Join a table like that of training."
        )
    return replace(join, table=table)


def one_row_each(typed: pl.DataFrame, join: Join) -> pl.DataFrame:
    """Drop repeated rows. Rows that disagree about one key are an error."""
    typed = typed.filter(typed[join.key].is_not_null())
    if typed[join.key].is_duplicated().any():
        typed = typed.unique(maintain_order=True)
    clashing = typed[join.key].filter(typed[join.key].is_duplicated())
    if len(clashing):
        raise InputError(
            f"{join.table.name} has rows that disagree about {join.key} {clashing[0]!r}. "
            f"A joined table needs one row for each {join.entity}."
        )
    return typed


def follows_from(keys: pl.Series, values: pl.Series, tolerance: float = 0.02) -> bool:
    """Whether a key's rows disagree at most `tolerance` times as often as any two rows do."""
    if values.dtype.is_nested():
        values = values.hash()
    # Anonymous rows are not of one user.
    keys, values = keys.drop_nulls(), values.filter(keys.is_not_null())
    key_codes, value_codes = codes(keys), codes(values) + 1
    order = np.argsort(key_codes, kind="stable")
    repeats = np.diff(key_codes[order]) == 0
    if repeats.sum() < _LEAST_REPEATS:
        return False
    changes = (np.diff(value_codes[order]) != 0)[repeats].mean()
    changes_by_chance = 1 - ((np.bincount(value_codes) / len(value_codes)) ** 2).sum()
    return bool(changes <= tolerance * changes_by_chance)


def is_fixed_by(keys: pl.Series, values: pl.Series) -> bool:
    """Whether keys repeat, and nearly each has one value. The order of the rows plays no part."""
    if keys.dtype.is_nested() or values.dtype.is_nested():
        return False
    pairs = pl.DataFrame({"key": keys, "value": values}).drop_nulls()
    count = pairs["key"].n_unique()
    return pairs.height - count >= _LEAST_REPEATS and pairs.n_unique() <= 1.02 * count
