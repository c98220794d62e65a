from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Json, ModelFolder, Plugins


def embeddings(
    model: ModelFolder,
    /,
    *,
    out: Annotated[Path, Parameter(help="A Parquet, CSV or TSV file.")],
    column: Annotated[str, Parameter(help="item (the default), user, or any category.")] = "item",
    plugin: Plugins = None,
    json: Json = False,
) -> dict[str, Any]:
    """Write a column's IDs, each with its `embedding`."""
    from reclick import api
    from reclick.data import output
    from reclick.display.text import console, say

    output.check_writable(out)
    frame = api.load(model).embeddings(column)
    output.write(frame, out)
    width = frame.to_series(1).to_numpy().shape[1]
    say(console(stderr=json), f"Wrote {frame.height:,} embeddings of {width} numbers to {out}.")
    return {"column": frame.columns[0], "rows": frame.height, "width": width, "out": str(out)}
