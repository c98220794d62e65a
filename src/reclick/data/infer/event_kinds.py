"""Finding the column that says which kind of event each row is, and the kind to predict."""

import shlex
from dataclasses import replace

import polars as pl

from reclick.data.infer import roles
from reclick.data.infer.joins import is_fixed_by
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.values import as_kinds
from reclick.data.schema import names
from reclick.data.schema.event_kinds import EventKinds
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import KINDS, Column, ColumnSettings, Role
from reclick.errors import InputError, suggest

_MOST_KINDS = 100
_KINDS_SHOWN = 5


def with_kinds(
    log: Chunk, settings: ColumnSettings, notices: Notices
) -> tuple[Chunk, ColumnSettings]:
    """If a kind of event is the label: the rows to infer from, with that label as a hint."""
    own = settings.model_copy(update={"label": None})
    wanted, name = settings.label, settings.event and log.require(settings.event, "columns.event")
    if wanted and (column := log.find(wanted)):
        if column != name and not (name is None and _holds_words(log.frame[column])):
            return _unused(log, settings)
        wanted, name = None, column
    is_asked = bool(wanted or name or settings.shown)
    if not is_asked and not any(map(names.says_event_kind, log.frame.columns)):
        return _unused(log, settings)
    stated = roles.stated_in(log, own)
    singles = {each.role: each for each in roles.single_roles(log, stated).values()}
    ratings = [log.frame[n] for n in log.frame.columns if names.says_rating(n) and n not in stated]
    is_labelled = "label" in singles or any(not each.has_nulls() for each in ratings)
    if not is_asked and (is_labelled or settings.threshold is not None):
        return _unused(log, settings)
    name = name or _find_column(log, stated, singles, wanted or next(iter(settings.shown), None))
    if name is None:
        return _unused(log, settings)
    counts = kind_counts(log.frame[name])
    shown = _named(settings.shown, counts, name) or _showings(counts, name)
    predicted = _named(_parts(wanted, counts), counts, name)
    if not settings.shown and not set(shown).isdisjoint(predicted):
        shown = ()
    if not predicted and not shown and not is_asked:
        return _unused(log, settings)
    predicted = predicted or _guess(counts, shown, name, notices)
    others = tuple(kind for kind in counts if kind not in (*shown, *predicted))
    visitor = _visitor(log, stated, singles) if shown else None
    kinds = EventKinds(
        predicted=predicted, shown=shown, others=others, visitor=visitor, window=settings.window
    )
    _check_keys(kinds, singles, name)
    hints = [Column(name=name, role="label", reason=_reason(kinds), kinds=kinds)]
    if shown:
        # An ID of one impression marks a request only while its click is among the rows.
        hints += [singles["group"]] if "group" in singles else []
        if visitor:
            reason = f"it ties a guest's {kinds.name} to its {shown[0]}"
            hints.append(Column(name=visitor, role="category", reason=reason))
        log = log.filter(as_kinds(log.frame[name]).is_in(shown).fill_null(False).to_numpy())
    kept = (h for h in log.hints if h.role != "label" and log.find(h.name) != name)
    return replace(log, hints=(*kept, *hints)), own


def kind_counts(values: pl.Series) -> dict[str, int]:
    """Commonest first. Empty for a column that cannot hold kinds."""
    if values.dtype.is_nested() or values.dtype == pl.Object or values.n_unique() > _MOST_KINDS:
        return {}
    counts = as_kinds(values).drop_nulls().alias("kind").value_counts()
    return dict(counts.sort("count", "kind", descending=[True, False]).rows())


def warn_of_kinds(values: pl.Series, notices: Notices) -> bool:
    """In an event log: whether `values` are several kinds of event, which all count alike."""
    counts = kind_counts(values) if names.says_event_kind(values.name) else {}
    if _is_bare(values.name) and not any(map(names.says_goal, counts)):
        return False
    if len(counts) > 1:
        shares = [f"{kind} {count / len(values):.0%}" for kind, count in counts.items()]
        example = next(filter(names.says_goal, reversed(counts)), list(counts)[-1])
        notices.warn(
            f"Every row counts as a positive event, whatever its {values.name!r} "
            f"({', '.join(shares[:_KINDS_SHOWN])}). To predict one kind from all of them, pass "
            f"--label {shlex.quote(example)}. To confirm that all count, pass "
            f"--ignore {shlex.quote(values.name)}."
        )
    return len(counts) > 1


def _unused(log: Chunk, settings: ColumnSettings) -> tuple[Chunk, ColumnSettings]:
    for key in ("event", "shown", "window"):
        if getattr(settings, key) not in (None, ()):
            raise InputError(
                f"columns.{key} is for a log with a row for each kind of event. Name the column "
                "of kinds with --set columns.event=COLUMN and the kind to predict with "
                "--label KIND, or drop the setting."
            )
    return log, settings


def _holds_words(values: pl.Series) -> bool:
    kinds = kind_counts(values) if names.says_event_kind(values.name) else {}
    return any(map(names.says_showing_kind, kinds)) or any(map(names.says_goal, kinds))


def _find_column(
    log: Chunk, stated: dict[str, Role], singles: dict[Role, Column], wanted: str | None
) -> str | None:
    taken = {each.name for each in singles.values()}
    taken |= {name for name, role in stated.items() if wanted is None or role in KINDS}
    free = [name for name in log.frame.columns if name not in taken]
    named = [name for name in free if names.says_event_kind(name)]
    for name in dict.fromkeys((*named, *free)) if wanted else ():
        counts = kind_counts(log.frame[name])
        is_there = any(part.lower() in counts for part in _parts(wanted, counts))
        if is_there and (name in named or not str(wanted).isdigit()):
            return name
    for name in named:
        # An item's own type may be `show` or `display`.
        if "item" in singles and is_fixed_by(log.frame[singles["item"].name], log.frame[name]):
            continue
        if len(kind_counts(log.frame[name])) > 1 and not (wanted and "label" in singles):
            return name
    return None


def _visitor(log: Chunk, stated: dict[str, Role], singles: dict[Role, Column]) -> str | None:
    if "user" not in singles:
        return None
    taken = {*stated, *(each.name for each in singles.values())}
    free = [name for name in log.frame.columns if name not in taken]
    return roles.fuller_user(log.frame, singles["user"].name, free, or_session=True)


def _parts(wanted: str | None, counts: dict[str, int]) -> tuple[str, ...]:
    if wanted is None:
        return ()
    return (wanted,) if wanted.lower() in counts else tuple(wanted.split("+"))


def _named(given: tuple[str, ...], counts: dict[str, int], name: str) -> tuple[str, ...]:
    if not counts:
        raise InputError(
            f"Column {name!r} cannot say which kind of event a row is: it is empty, or has over "
            f"{_MOST_KINDS} values. Name another with columns.event."
        )
    kinds = tuple(dict.fromkeys(kind.strip().lower() for kind in given))
    for kind in kinds:
        if kind not in counts:
            raise InputError(
                f"There is no column {kind!r}, and no such kind of event in {name!r}. "
                + suggest(kind, counts)
            )
    return kinds


def _showings(counts: dict[str, int], name: str) -> tuple[str, ...]:
    shown, clicks = (
        tuple(filter(says, counts)) for says in (names.says_showing_kind, names.says_click_kind)
    )
    if not shown and len(counts) == 2 and clicks:
        shown = tuple(filter(names.says_view, counts))
    is_telling = clicks or not _is_bare(name)
    return shown if is_telling and len(shown) < len(counts) else ()


def _is_bare(name: str) -> bool:
    """A `type` may be that of a page or a placement."""
    return names.plain(name) in ("type", "kind")


def _guess(
    counts: dict[str, int], shown: tuple[str, ...], name: str, notices: Notices
) -> tuple[str, ...]:
    actions = [kind for kind in counts if kind not in shown]
    if clicks := tuple(filter(names.says_click_kind, counts if shown else ())):
        return clicks
    if not shown or not actions:
        raise InputError(
            f"Name the kind of {name!r} to predict with --label KIND. {suggest('', counts)}"
        )
    if actions[1:]:
        notices.warn(
            f"The commonest action, {actions[0]!r}, is predicted. To confirm or change that, pass "
            f"--label with one of {', '.join(actions[:_KINDS_SHOWN])}."
        )
    return (actions[0],)


def _check_keys(kinds: EventKinds, singles: dict[Role, Column], name: str) -> None:
    has_pair = {"user", "item"} <= singles.keys()
    if not kinds.shown and not has_pair:
        raise InputError(
            f"To predict {kinds.name} events, name a user and an item with --user and --item."
        )
    if kinds.needs_matching and not has_pair and "group" not in singles:
        raise InputError(
            f"Nothing ties each {kinds.name} in {name!r} to its {kinds.shown[0]}. Name a user and "
            "an item with --user and --item, or the request with --set columns.group=COLUMN."
        )
    if kinds.window is not None and not (kinds.needs_matching and "time" in singles):
        raise InputError(
            "columns.window needs a time, and showings that actions follow. Name them with --time "
            "and columns.shown, or drop the setting."
        )


def _reason(kinds: EventKinds) -> str:
    reason = f"kinds of event; the {kinds.name} rows are the positives"
    if kinds.needs_matching:
        reason = f"kinds of event; each {kinds.name} labels its {' or '.join(kinds.shown)}"
    others = ", ".join(kinds.others[:_KINDS_SHOWN])
    return reason + f"; histories and signals get {others} too" * bool(others)
