"""Finding the columns that have a role of their own: label, user, item, time and the rest."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from reclick.data.infer.joins import follows_from
from reclick.data.infer.labels import has_two_classes
from reclick.data.parse import clocks, times
from reclick.data.parse.cells import MISSING, as_text
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.numbers import parse_numbers
from reclick.data.parse.values import codes, words_for_guests
from reclick.data.schema import names
from reclick.data.schema.names import words
from reclick.data.schema.roles import (
    ENTITIES,
    KINDS,
    SINGLE_ROLES,
    Column,
    ColumnSettings,
    Entity,
    Role,
)
from reclick.errors import InputError, suggest

STATED = "you said so"


def stated_roles(settings: ColumnSettings, log: Chunk, joined: list[Chunk]) -> dict[str, Role]:
    """The roles that the user gave, by each column's name as its table spells it."""
    pairs: list[tuple[str, Role]] = []
    for role in SINGLE_ROLES:
        if (name := getattr(settings, role)) is not None:
            pairs.append((log.require(name, f"given as the {role}"), role))
    if settings.clock is not None:
        pairs.append((log.require(settings.clock, "given as the clock"), "ignored"))
    listed: list[tuple[tuple[str, ...], Role]] = [
        (settings.category, "category"),
        (settings.number, "number"),
        ((*settings.list, *settings.history), "list"),
        (settings.vector, "vector"),
        (settings.text, "text"),
        (settings.ignore, "ignored"),
    ]
    pairs += [
        (find_anywhere(name, [log, *joined]), role) for given, role in listed for name in given
    ]
    roles: dict[str, Role] = {}
    for name, role in pairs:
        if roles.setdefault(name, role) != role:
            raise InputError(
                f"Column {name!r} is given as both {roles[name]} and {role}. Keep one."
            )
    return roles


def stated_in(log: Chunk, settings: ColumnSettings) -> dict[str, Role]:
    """As `stated_roles`, without the columns that `log` lacks: a table may still bring them."""
    own: dict[str, Any] = {
        key: tuple(filter(log.find, getattr(settings, key))) for key in (*KINDS, "ignore")
    }
    own["history"] = {k: v for k, v in settings.history.items() if log.find(k)}
    for key in (*SINGLE_ROLES, "clock"):
        own[key] = (name := getattr(settings, key)) and log.find(name)
    return stated_roles(settings.model_copy(update=own), log, [])


def find_anywhere(name: str, tables: list[Chunk]) -> str:
    for table in tables:
        if (found := table.find(name)) is not None:
            return found
    hint = suggest(name, [column for table in tables for column in table.frame.columns])
    raise InputError(
        f"There is no column {name!r} in {' or '.join(t.name for t in tables)}. {hint}"
    )


def single_roles(
    log: Chunk, stated: dict[str, Role], wanted: Sequence[Role] = SINGLE_ROLES
) -> dict[str, Column]:
    """The columns of `log` that hold a role which only one column can."""
    found = {
        name: Column(name=name, role=role, reason=STATED)
        for name, role in stated.items()
        if role in SINGLE_ROLES
    }
    hints = {name: hint for name, hint in log.hinted.items() if name not in stated}
    for name, hint in hints.items():
        if hint.role in SINGLE_ROLES and hint.role not in stated.values():
            found[name] = hint
    stated = stated | {name: "ignored" for name, hint in hints.items() if hint.role == "ignored"}
    # The user and the item first: the other roles are checked against them.
    for role in dict.fromkeys((*ENTITIES, *wanted)):
        holders = {column.role: column.name for column in found.values()}
        free = [name for name in log.frame.columns if name not in stated and name not in found]
        keys = {entity: log.frame[holders[entity]] for entity in ENTITIES if entity in holders}
        if role not in holders and (column := _infer(role, log.frame, free, keys)):
            found[column.name] = column
    if "label" in wanted and "user" not in stated.values():
        found = _with_best_user(log.frame, found, stated)
    return found | _only_other_key(log.frame, found, stated) if "label" in wanted else found


def _only_other_key(
    frame: pl.DataFrame, found: dict[str, Column], stated: dict[str, Role]
) -> dict[str, Column]:
    """Ratings and events are of some item, so a lone `anime_id` beside the user is that."""
    taken = {column.role for column in found.values() if not column.kinds}
    free = [name for name in frame.columns if name not in stated and name not in found]
    if "user" not in taken or taken & {"item", "label"}:
        return {}
    keys = [name for name in free if names.says_key(name) or names.plain(name) == "isbn"]
    keys = [name for name in keys if not (names.says_row_id(name) or names.says_session(name))]
    if len(keys) != 1 or any(has_two_classes(frame[name]) for name in free):
        return {}
    return {keys[0]: Column(name=keys[0], role="item", reason="the only ID beside the user's")}


def _with_best_user(
    frame: pl.DataFrame, found: dict[str, Column], stated: dict[str, Role]
) -> dict[str, Column]:
    """Events are of little use without users, so there a browser or a session may stand in."""
    holders = {column.role: column.name for column in found.values()}
    free = [name for name in frame.columns if name not in stated and name not in found]
    label = found.get(holders.get("label", ""))
    is_labelled = (label and not label.kinds) or any(map(names.says_rating, free))
    if "item" not in holders or is_labelled:
        return found
    if (user := holders.get("user")) is None:
        others = (*filter(names.says_visitor, free), *filter(names.says_session, free))
        name = next((each for each in others if _filled(frame[each])), None)
        if name and not label and any(has_two_classes(frame[each]) for each in free):
            return found
        reason = "its name; no column is named like a user"
    else:
        name = fuller_user(frame, user, free) if 2 * _filled(frame[user]) < frame.height else None
        reason = f"its name; most rows have no {user}"
    if name is None:
        return found
    kept = {key: column for key, column in found.items() if key != user}
    return kept | {name: Column(name=name, role="user", reason=reason)}


def fuller_user(
    frame: pl.DataFrame, user: str, others: list[str], or_session: bool = False
) -> str | None:
    """A visitor's ID that most of the rows without `user` have, as they do without a login."""
    if not (lacking := frame.height - _filled(frame[user])):
        return None
    visitors = [name for name in others if name != user and names.says_visitor(name)]
    visitors += filter(names.says_session, others if or_session else ())
    fullest = max(visitors, key=lambda name: _filled(frame[name]), default=None)
    return fullest if fullest and 2 * (frame.height - _filled(frame[fullest])) < lacking else None


def _filled(values: pl.Series) -> int:
    if values.dtype.is_nested() or values.dtype == pl.Object:
        return 0
    return as_text(values, [*MISSING, *words_for_guests(values)]).count()


def _infer(
    role: Role, frame: pl.DataFrame, free: list[str], keys: dict[Entity, pl.Series]
) -> Column | None:
    free = [
        name
        for name in free
        if not (frame[name].dtype.is_nested() or frame[name].dtype == pl.Object)
    ]
    if role == "time":
        return _infer_time(frame, free, keys)
    for name in names.named_for(role, free):
        values = frame[name]
        if role == "group" and not _marks_requests(values, keys.get("user")):
            continue
        if role == "position" and not _are_slots(values):
            continue
        # If the item determines it, it is a product's weight or sales rank, and not the row's.
        is_ambiguous = role in ("weight", "position") and "item" in keys and values.n_unique() > 1
        if is_ambiguous and follows_from(keys["item"], values):
            continue
        return Column(name=name, role=role, reason="its name")
    for name in free if role == "user" else ():
        if names.plain(name) == "uuid" and _spans_requests(frame, name):
            return Column(name=name, role=role, reason="its name, and it spans several requests")
    return None


def _spans_requests(frame: pl.DataFrame, name: str) -> bool:
    """A `uuid` may stand for a row, a request or a user."""
    groups = names.named_for("group", frame.columns)[:1]
    count = frame[name].n_unique()
    return any(count < frame[g].n_unique() == frame.select(g, name).n_unique() for g in groups)


def _infer_time(
    frame: pl.DataFrame, free: list[str], keys: dict[Entity, pl.Series]
) -> Column | None:
    """Calendar times come first. A column with only a time of day does not count."""
    free = [name for name in free if not clocks.are_clocks(frame[name])]
    named = names.named_for("time", free)
    dated = next(
        (n for n in named if times.are_dates(frame[n]) or _are_epoch_times(frame[n])), None
    )
    if dated is None or names.says_day(dated):
        # A `date` that partitions the files gives way to a finer time within them.
        fewest = 0 if dated is None else frame[dated].n_unique()
        for name in free:
            reason = _why_a_time(frame[name], keys)
            if reason and frame[name].n_unique() > fewest:
                return Column(name=name, role="time", reason=reason)
    return Column(name=dated or named[0], role="time", reason="its name") if named else None


def _why_a_time(values: pl.Series, keys: dict[Entity, pl.Series]) -> str | None:
    """Why this could be the row's time. One that many rows lack, such as a click's, cannot."""
    if names.says_other_time(values.name) or values.null_count() > 0.05 * len(values):
        return None
    if names.says_time(values.name) and _are_epoch_times(values):
        reason = "its name, and numbers the size of epoch times"
    elif _are_packed_times(values):
        reason = "its name, and numbers that spell dates"
    elif times.are_dates(values):
        reason = "it holds dates"
    else:
        return None
    # A sign-up date is fixed for each user, but so is the time of each user's only visit.
    is_own = names.says_own_time(values.name)
    return reason if is_own or not any(follows_from(k, values) for k in keys.values()) else None


def _are_epoch_times(values: pl.Series) -> bool:
    """Whether they are numbers from 19700101 up, as epoch times and dates like 20240131 are."""
    if values.dtype.is_temporal():
        return False
    numbers, bad = parse_numbers(
        values.drop_nulls().head(1000).cast(pl.String).str.replace(",", "x")
    )
    return not bad.any() and (numbers >= 19_700_101).sum() > len(numbers) / 2


def _marks_requests(values: pl.Series, users: pl.Series | None) -> bool:
    """A request has a few rows, all of one user. An ad group or a test group has neither."""
    count = values.n_unique()
    if not len(values) / 1000 <= count < len(values):
        return False
    if users is None:
        return "group" not in words(values.name)
    # A click may name its request alone, and only some kinds of event may have one.
    pairs = pl.DataFrame({"group": codes(values), "user": codes(users)})
    known = pairs.filter(pl.col("group") >= 0, pl.col("user") >= 0)
    return known.n_unique() <= 1.01 * known["group"].n_unique()


def _are_slots(values: pl.Series) -> bool:
    if values.dtype.is_temporal():
        return False
    numbers, bad = parse_numbers(values)
    return (
        not bad.any() and bool((numbers == numbers.floor()).all()) and 1 < values.n_unique() <= 1000
    )


def _are_packed_times(values: pl.Series) -> bool:
    """An `hour` such as 14102100, or an `order_date` in a spreadsheet's day numbers."""
    parts = words(values.name)
    if {"hour", "day", "date", "time"}.isdisjoint(parts) or values.dtype.is_temporal():
        return False
    numbers, bad = parse_numbers(
        values.drop_nulls().head(1000).cast(pl.String).str.replace(",", ".")
    )
    if bad.any() or not numbers.count() or times.settle_format(numbers) == times.COUNTER:
        return False
    return "date" in parts or bool(numbers.is_between(1e7, 2.2e9).all())
