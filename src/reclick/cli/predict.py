import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reclick.cli.options import (
    Data,
    Device,
    Events,
    Json,
    ModelFolder,
    NewerTables,
    Plugins,
    print_json,
)
from reclick.cli.plugins import load_plugins
from reclick.errors import InputError

_ROWS_A_WRITE = 100_000


def predict(
    model: ModelFolder,
    data: Data,
    /,
    *,
    out: Annotated[
        Path | None, Parameter(help="A CSV, TSV or Parquet file. Else CSV on stdout.")
    ] = None,
    events: Events = None,
    join: NewerTables = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Score rows: a column `score`, in the order of the input."""
    import polars as pl

    from reclick import api
    from reclick.data import sources, writing
    from reclick.display.tables import show_unseen
    from reclick.display.text import console, say

    load_plugins(plugin)
    if out is not None:
        writing.check_writable(out)
        inputs = [*data, *(join or []), *([events] if events else [])]
        if out.exists() and any(
            out.samefile(f) for given in inputs for f in sources.files_of(given)
        ):
            raise InputError(
                f"{out} is an input, and the scores would replace it. Choose another --out."
            )
    loaded = api.load(model, device=device)
    scores, unseen = loaded.predict(data, events=events, join=join, return_unseen=True)
    frame, screen = pl.DataFrame({"score": scores}), console(stderr=True)
    if out is not None:
        writing.write(frame, out)
        say(screen, f"Wrote {len(scores):,} scores to {out}.")
    if json:
        place = {"scores": scores.tolist()} if out is None else {"out": str(out)}
        print_json({"rows": len(scores), "score_kind": loaded.score_kind, "unseen": unseen} | place)
    elif out is None:
        print("score")
        for rows in frame.iter_slices(_ROWS_A_WRITE):
            sys.stdout.write(rows.write_csv(include_header=False))
        sys.stdout.flush()
    show_unseen(screen, unseen)
    if loaded.score_kind == "ranking":
        say(screen, loaded.score_note)
