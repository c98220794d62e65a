"""Which lists are histories, and which histories are to be built from the log."""

from collections.abc import Collection, Sequence

from reclick.data.infer import roles
from reclick.data.infer.draft import Draft
from reclick.data.parse import lists
from reclick.data.schema import names
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.roles import Column, Schema
from reclick.errors import InputError, suggest

_ATTRIBUTES_IN_HISTORIES = 2


def link(draft: Draft, stated: dict[str, str]) -> None:
    singles = [n for n, c in draft.columns.items() if c.role in ("user", "item", "category")]
    given = {
        roles.find_anywhere(name, draft.tables): roles.find_anywhere(target, draft.tables)
        for name, target in stated.items()
    }
    for name, column in draft.columns.items():
        if column.role != "list":
            continue
        hinted = column.history_of if column.history_of in singles else None
        draft.change(name, history_of=None)
        target = (
            given.get(name) or hinted or names.history_target(name, singles, draft.name_of("item"))
        )
        if name in given and target not in singles:
            raise InputError(
                f"{name!r} cannot be a history of {target!r}, which is no column of IDs. "
                f"List {target!r} under columns.category."
            )
        if target:
            inferred = column.reason if hinted else "a list named after it"
            why = roles.STATED if name in given else inferred
            draft.change(name, history_of=target, reason=f"a history of {target}: {why}")


def can_build(draft: Draft, settings: HistorySettings) -> bool:
    has_order = draft.name_of("time") is not None or settings.ordered
    possible = len(draft.keys) == 2 and has_order
    given = [column.history_of for column in draft.columns.values() if column.history_of]
    if (settings.length or settings.columns or settings.lag) and not possible and not given:
        raise InputError(
            "Histories need a user, an item and a time. Name them with --user, --item and "
            "--time, or state that the rows are oldest first with --set history.ordered=true."
        )
    if settings.lag and (draft.name_of("time") is None or not possible):
        raise InputError("history.lag needs a user, an item and a time column. Drop it.")
    return possible and settings.length != 0 and draft.name_of("item") not in given


def add_built(draft: Draft, stated: tuple[str, ...] | None) -> None:
    item = draft.keys["item"]
    choices = [
        n for n, c in draft.columns.items() if c.describes == "item" and c.role == "category"
    ]
    for target in dict.fromkeys((item, *(stated or ()))):
        if target not in (item, *choices):
            raise InputError(
                f"history.columns names {target!r}, which is no category of the item. "
                + suggest(target, [item, *choices])
            )
        column = _built(target, draft.columns)
        if any(each.kinds and each.kinds.others for each in draft.columns.values()):
            column = column.model_copy(update={"reason": "built from the user's earlier actions"})
        draft.columns[column.name] = column


def with_built(schema: Schema, ranked: Sequence[str]) -> Schema:
    """With the histories of the first of the `ranked` attributes beside the item's."""
    taken, (item,) = {column.name for column in schema.columns}, schema.built
    added = [
        _built(target, taken).model_copy(update={"reason": item.reason})
        for target in ranked[:_ATTRIBUTES_IN_HISTORIES]
    ]
    at, names = schema.columns.index(item) + 1, tuple(column.name for column in added)
    columns = (*schema.columns[:at], *added, *schema.columns[at:])
    sequences = tuple(each + names * (item.name in each) for each in schema.sequences)
    return schema.model_copy(update={"columns": columns, "sequences": sequences})


def _built(target: str, taken: Collection[str]) -> Column:
    name = f"{target}_history"
    while name in taken:
        name = f"built_{name}"
    reason = "built from the user's earlier positives"
    return Column(name=name, role="list", reason=reason, history_of=target, built=True)


def drop(draft: Draft) -> None:
    for name, column in draft.columns.items():
        if column.history_of:
            draft.change(name, role="ignored", history_of=None, reason="the history length is 0")


def sequences(draft: Draft) -> tuple[tuple[str, ...], ...]:
    """Histories that are equally long in every row are taken to describe the same events."""
    together: dict[object, list[str]] = {}
    for name, column in draft.columns.items():
        if column.history_of:
            sizes = None if column.built else lists.lengths(draft.typed(name)).to_numpy().tobytes()
            together.setdefault((column.describes, sizes), []).append(name)
    return tuple(map(tuple, together.values()))
