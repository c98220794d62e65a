import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Device, Json, ModelFolder, Plugins, ScoringFlags, check_is_no_input

_USERS = "A file of users, with any columns of their context. Unset: all that the model knows."
_TIME = "Only events before it count. Written like the log's times. Unset: after the newest event."
_ITEMS = "A file of the items to choose from, such as those in stock. Unset: the whole catalogue."
_REPEATS = "Allow or forbid a user's past items. Unset: allowed if users repeat in the log."
_ORDER = "Of several outcomes: one, or a formula such as 'click + 2*like'. Unset: the first."
_SHORTLIST = "With --no-shortlist, the model scores every item for every user, which is slow."


def recommend(
    model: ModelFolder,
    /,
    *,
    users: Annotated[str | None, Parameter(help=_USERS, allow_leading_hyphen=True)] = None,
    k: Annotated[
        int, Parameter(name="--k", help="How many items each user gets; 20 by default.")
    ] = 20,
    time: Annotated[str | None, Parameter(help=_TIME)] = None,
    out: Annotated[
        Path | None, Parameter(help="A CSV, TSV or Parquet file. Else CSV on stdout.")
    ] = None,
    items: Annotated[str | None, Parameter(help=_ITEMS, allow_leading_hyphen=True)] = None,
    repeats: Annotated[bool | None, Parameter(help=_REPEATS, negative="--no-repeats")] = None,
    shortlist: Annotated[bool, Parameter(help=_SHORTLIST, negative="--no-shortlist")] = True,
    order_by: Annotated[str | None, Parameter(help=_ORDER, allow_leading_hyphen=True)] = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
    scoring: ScoringFlags = ScoringFlags(),
) -> dict[str, Any]:
    """Give each user's best items of the whole catalogue: user, item, rank (from 1) and score."""
    from reclick import api
    from reclick.data import output
    from reclick.display.text import console, say

    if out is not None:
        output.check_writable(out)
        check_is_no_input(out, [users, items, scoring.events, *(scoring.join or [])])
    loaded, screen = api.load(model, device=device), console(stderr=True)
    frames = loaded.recommend_blocks(
        users, k=k, time=time, items=items, repeats=repeats, shortlist=shortlist,
        order_by=order_by, **scoring.keywords(),
    )  # fmt: skip
    result: dict[str, Any] = {}
    if out is not None:
        output.write(frames, out)
        say(screen, f"Wrote {frames.rows:,} recommendations for {frames.users:,} users to {out}.")
        result["out"] = str(out)
    elif json:
        cells = (frame.select(map(output.as_cells, frame.get_columns())) for frame in frames)
        result["recommendations"] = [row for frame in cells for row in frame.to_dicts()]
    else:
        for text in output.as_csv(frames):
            sys.stdout.write(text)
            sys.stdout.flush()
    if not frames.repeats:
        reason = "" if repeats is False else ", since users never repeat in the log"
        say(screen, f"Past items are left out{reason}. --repeats allows them.")
    if loaded.score_kind == "ranking":
        say(screen, loaded.score_note)
    counts = {"users": frames.users, "rows": frames.rows}
    return counts | {"repeats": frames.repeats, "score_kind": loaded.score_kind} | result
