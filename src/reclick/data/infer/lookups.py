"""Which joined tables are keyed by a request, an order or any other shared column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from reclick.data.infer import roles
from reclick.data.io.lookups import Lookup, is_first_copy, key_ids
from reclick.data.parse.chunk import Chunk, concatenate
from reclick.data.schema import names
from reclick.data.schema.roles import ENTITIES, Column, ColumnSettings, Role, Schema
from reclick.errors import InputError

_LEAST_DISTINCT = 0.9
_OF_THE_ROW: tuple[Role, ...] = (*ENTITIES, "time")


@dataclass
class Joined:
    log: Chunk
    tables: list[Chunk]
    """Those of users and items, with the tables that are joined to them."""
    lookups: list[Lookup] = field(default_factory=list)
    """Those that are joined to the log."""
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each column that a lookup has brought, its keys."""

    def marked(self, schema: Schema) -> Schema:
        def mark(column: Column) -> Column:
            if (keys := self.keys.get(column.name)) is None:
                return column
            reason = f"joined by {' and '.join(keys)}; "
            reason += column.reason.removeprefix(f"joined by {column.describes}; ")
            return column.model_copy(update={"joined_by": keys, "reason": reason})

        return schema.model_copy(update={"columns": tuple(map(mark, schema.columns))})


def join_by_keys(log: Chunk, tables: Sequence[Chunk], settings: ColumnSettings) -> Joined:
    """A table may bring the key of the next, so each is tried again until none fits."""
    found = Joined(log, list(tables))
    while found.tables and _join_one(found, settings):
        pass
    return found


def _join_one(found: Joined, settings: ColumnSettings) -> bool:
    entities = _entity_columns(found.log, settings)
    described = [t for t in found.tables if _is_by_entity(t, entities)]
    for table in (t for t in found.tables if not any(t is each for each in described)):
        # Each split of a data set may have its own copy of the table.
        copies = [t for t in found.tables if t.frame.columns == table.frame.columns]
        for host in (found.log, *described):
            if not (keys := _shared_key(host, table, entities, is_log=host is found.log)):
                continue
            taken = [found.log, *described] if host is not found.log else [host]
            renamed = _new_names(table, keys, host, taken)
            lookup = Lookup.of(replace(concatenate(copies), name=table.name), keys, renamed)
            _check_match(lookup, host)
            wider = lookup.attached(host)[0]
            found.keys |= dict.fromkeys(renamed.values(), keys)
            rest = (t for t in found.tables if not any(t is each for each in copies))
            found.tables = [wider if t is host else t for t in rest]
            if host is found.log:
                found.log = replace(wider, hints=(*host.hints, *_as_group(lookup, host)))
                found.lookups.append(lookup)
            return True
    return False


def as_trained(tables: Sequence[Chunk], schema: Schema) -> tuple[list[Chunk], list[Lookup]]:
    """The tables of users and items, and the lookups, among tables that come after training."""
    rest, lookups = list(tables), []
    for keys in dict.fromkeys(column.joined_by for column in schema.columns if column.joined_by):
        wanted = [column for column in schema.columns if column.joined_by == keys]
        alike: dict[tuple[tuple[str, str], ...], list[Chunk]] = {}
        for table in rest:
            found = ((_found(table, column.name, keys), column.name) for column in wanted)
            renamed = tuple((old, new) for old, new in found if old)
            if renamed and all(map(table.find, keys)) and _is_key(table, keys):
                alike.setdefault(renamed, []).append(table)
        for renamed, copies in alike.items():
            lookup = Lookup.of(concatenate(copies), keys, dict(renamed))
            rest = [table for table in rest if not any(table is each for each in copies)]
            if wanted[0].joined:
                rest = [lookup.attached(table)[0] for table in rest]
            else:
                lookups.append(lookup)
    return rest, lookups


def _found(table: Chunk, name: str, keys: Sequence[str]) -> str | None:
    while not table.find(name) and name.startswith(_prefix(keys)):
        name = name.removeprefix(_prefix(keys))
    return table.find(name)


def _entity_columns(log: Chunk, settings: ColumnSettings) -> dict[Role, str]:
    found = roles.single_roles(log, roles.stated_in(log, settings), ENTITIES).values()
    columns = {each.role: each.name for each in found if each.role in ENTITIES}
    # A user that is named, but is still to be joined, leaves no room for a guess.
    return {role: name for role, name in columns.items() if _is_meant(log, name, settings, role)}


def _is_meant(log: Chunk, name: str, settings: ColumnSettings, role: Role) -> bool:
    return (stated := getattr(settings, role)) is None or log.find(stated) == name


def _is_by_entity(table: Chunk, entities: dict[Role, str]) -> bool:
    for role, name in entities.items():
        own = table.find(name) or next(iter(names.named_for(role, table.frame.columns)), None)
        if own and _is_key(table, [own]):
            return True
    return False


def _shared_key(
    host: Chunk, table: Chunk, entities: dict[Role, str], is_log: bool
) -> tuple[str, ...]:
    """The column that has one row of `table` for each value, or else several IDs together."""
    shared = [each.name for each in host.frame if table.find(each.name) and _may_be_key(each)]
    ids = [name for name in shared if names.says_id(name) or names.is_role_name(name)]
    for name in dict.fromkeys((*filter(names.says_key, ids), *ids, *shared)):
        if name not in entities.values() and _is_key(table, [name]):
            return (name,)
    return tuple(ids) if is_log and ids[1:] and _is_key(table, ids) else ()


def _may_be_key(values: pl.Series) -> bool:
    """Each table of a database has an `id` of its own, and equal prices tie no rows together."""
    if names.plain(values.name) in ("id", "index", "idx", "row", "rowid"):
        return False
    return not (names.says_index(values.name) or names.says_number(values.name)) or names.says_key(
        values.name
    )


def _is_key(table: Chunk, keys: Sequence[str]) -> bool:
    """One that a few rows share is still meant as the key, and gets an error that says so."""
    try:
        ids = key_ids(table, keys)
    except InputError:
        return False
    distinct = ids.drop_nulls().n_unique()
    if distinct < _LEAST_DISTINCT * ids.height:
        ids = ids.filter(is_first_copy(table.frame))
    return 0 < _LEAST_DISTINCT * ids.drop_nulls().height <= distinct


def _prefix(keys: Sequence[str]) -> str:
    return "_".join(word for word in names.words(keys[0]) if word != "id") + "_"


def _new_names(
    table: Chunk, keys: Sequence[str], host: Chunk, taken: Sequence[Chunk]
) -> dict[str, str]:
    """A name that is taken gets the key's in front. A second user, item or time is left out."""
    renamed, own = {}, {table.find(key) for key in keys}
    for name in (name for name in table.frame.columns if name not in own):
        if host.find(name) and any(names.named_for(role, [name]) for role in _OF_THE_ROW):
            continue
        new = name
        while any(each.find(new) for each in taken) or (new != name and table.find(new)):
            new = _prefix(keys) + new
        renamed[name] = new
    return renamed


def _check_match(lookup: Lookup, host: Chunk) -> None:
    if not lookup.columns.width:
        raise InputError(f"{lookup.name} has no column that {host.name} lacks. Drop it.")
    lacking = lookup.places(host).is_null()
    if not lacking.any() or (lookup.lists_positives and not lacking.all()):
        return
    row = int(lacking.arg_true()[0])
    example = ", ".join(map(str, key_ids(host.take(slice(row, row + 1)), lookup.keys).row(0)))
    absent = f"{host.where(row)}: its {lookup.key} {example} is not in {lookup.name}"
    if lacking.all():
        raise InputError(f"{absent}, and neither is any other. Write them alike.")
    if _brings_time(lookup, host) and not host.skips_broken:
        raise InputError(
            f"{absent}, which has the times. Add it, or skip such rows with "
            "--set read.skip_broken=true."
        )


def _brings_time(lookup: Lookup, host: Chunk) -> bool:
    own, brought = (names.named_for("time", f.columns) for f in (host.frame, lookup.columns))
    return bool(brought) and not own


def _as_group(lookup: Lookup, log: Chunk) -> list[Column]:
    """A key that has a time of its own marks a request, if it has several rows."""
    (key, *more), has_group = lookup.keys, any(hint.role == "group" for hint in log.hints)
    if more or has_group or names.named_for("group", log.frame.columns):
        return []
    values: pl.Series = log.frame[key]
    if not _brings_time(lookup, log) or not len(values) / 1000 <= values.n_unique() < len(values):
        return []
    return [Column(name=key, role="group", reason="its rows share one time")]
