"""From the rows of all kinds of event to those that are trained on or measured."""

import polars as pl

from reclick.data.parse.typed import TypedChunk
from reclick.data.parse.values import as_kinds
from reclick.data.schema.event_kinds import EventKinds
from reclick.data.schema.notices import Notices
from reclick.data.store.rows import Rows
from reclick.data.store.showings import Matched, matched
from reclick.errors import NoRowsError

_MANY_ORPHANS = 0.1
_LONG_DELAY = 600


def settled(
    rows: Rows, kinds: EventKinds, name: str, notices: Notices, are_events: bool, lag: float
) -> Rows:
    """Of newer events, all stay: a click may come in a later file than its showing."""
    if kinds.needs_matching:
        found = matched(rows.store, kinds, keeps_orphans=are_events)
        rows = Rows(found.store, rows.places)
        if not are_events:
            _report(found, kinds, name, notices, lag)
    if are_events:
        return rows.filter(rows.store.owners >= 0)
    if not len(rows := rows.without_other_kinds):
        wanted = " or ".join(kinds.shown or kinds.predicted)
        raise NoRowsError(
            f"{name} has no {wanted!r} event, and so nothing to learn or measure. Give a longer "
            "period, or pass these rows with --events."
        )
    return rows


def warn_of_new_kinds(values: pl.Series, rows: TypedChunk, name: str, notices: Notices) -> None:
    kinds = rows.schema.kinds
    assert kinds is not None and rows.labels is not None  # noqa: PT018
    for kind in as_kinds(values.filter(rows.labels == kinds.unknown)).unique().sort().head(3):
        notices.warn(
            f"{name} has {kind!r} events, a kind that training did not have. They enter histories, "
            f"and label nothing. If they are {kinds.name!r} events, write them so."
        )


def _report(found: Matched, kinds: EventKinds, name: str, notices: Notices, lag: float) -> None:
    shown, action = " or ".join(kinds.shown), kinds.name
    again = found.actions - found.orphans - found.guests_actions - found.labelled
    notices.note(
        f"{name}: {found.labelled:,} {shown} rows have their {action}, and so are positives."
        + f" {again:,} more {action} rows repeat one of those." * (again > 0)
    )
    if found.guests_actions:
        notices.warn(
            f"{name}: {found.guests_showings:,} {shown} and {found.guests_actions:,} {action} rows "
            "have no user and no request to tie them together, so they are left out. Add a "
            "request_id or a session_id."
        )
    if found.orphans:
        within = "" if kinds.window is None else " within columns.window"
        text = (
            f"{name}: {found.orphans:,} of the {found.actions:,} {action} rows have no "
            f"{shown}{within}, and are left out."
        )
        if found.orphans > _MANY_ORPHANS * found.actions:
            both = ",".join((*kinds.shown, *kinds.predicted))
            notices.warn(
                f"{text} If such a row stands in place of its {shown}, train with "
                f"--set columns.shown={both}."
            )
        else:
            notices.note(text)
    if found.usual_delay > max(lag, _LONG_DELAY):
        notices.warn(
            f"{name}: half of the {action} rows come over {found.usual_delay:,.0f} seconds after "
            f"their {shown}. Histories and signals know of them at once, which flatters the "
            "metrics. Train with history.lag and columns.window set to one length, such as 1d."
        )
