import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import (
    Data,
    Device,
    Json,
    ModelFolder,
    Plugins,
    ScoringFlags,
    check_is_no_input,
)

_CARRY = "Columns of the input to put before each score, with commas between. Repeatable."


def predict(
    model: ModelFolder,
    data: Data,
    /,
    *,
    out: Annotated[
        Path | None, Parameter(help="A CSV, TSV or Parquet file. Else CSV on stdout.")
    ] = None,
    carry: Annotated[list[str] | None, Parameter(help=_CARRY)] = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
    scoring: ScoringFlags = ScoringFlags(),
) -> dict[str, Any]:
    """Score rows: a column `score`, with one line for each row of the input, in its order."""
    from reclick import api
    from reclick.data import output
    from reclick.display.tables import show_unseen
    from reclick.display.text import console, say

    if out is not None:
        output.check_writable(out)
        check_is_no_input(out, [*data, scoring.events, *(scoring.join or [])])
    loaded, screen = api.load(model, device=device), console(stderr=True)
    frames = loaded.predict_blocks(data, carry=",".join(carry or []), **scoring.keywords())
    result: dict[str, Any] = {}
    if out is not None:
        output.write(frames, out)
        say(screen, f"Wrote {frames.rows:,} scores to {out}.")
        result["out"] = str(out)
    elif json:
        columns: dict[str, list[Any]] = {}
        for frame in frames:
            for values in frame.get_columns():
                columns.setdefault(values.name, []).extend(output.as_cells(values).to_list())
        result = {"scores": columns.pop("score")}
        each = zip(loaded.outcomes, frames.columns[1:], strict=True)
        others = {"outcomes": {name: columns.pop(own) for name, own in each}, "carried": columns}
        result |= {key: value for key, value in others.items() if value}
    else:
        for text in output.as_csv(frames):
            sys.stdout.write(text)
            sys.stdout.flush()
    show_unseen(screen, frames.unseen)
    if loaded.score_kind == "ranking":
        say(screen, loaded.score_note)
    inputs = {"unseen": frames.unseen, "drift": frames.drift}
    return {"rows": frames.rows, "score_kind": loaded.score_kind} | inputs | result
