from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.evaluate import Against, By
from reclick.cli.options import (
    Device,
    Events,
    Json,
    NewerTables,
    Plugins,
    ReadingFlags,
    keywords,
    print_json,
    standard_input,
)
from reclick.cli.plugins import load_plugins


def report(
    source: Annotated[Path, Parameter(help="The folder of a model, or of a study.")],
    data: Annotated[
        list[str] | None,
        Parameter(
            help="Rows to measure a model on, in place of its own.",
            consume_multiple=True,
            converter=standard_input,
        ),
    ] = None,
    /,
    *,
    out: Annotated[Path | None, Parameter(help="By default, report.html in that folder.")] = None,
    against: Against = None,
    by: By = None,
    events: Events = None,
    join: NewerTables = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
    reading: ReadingFlags | None = None,
) -> None:
    """Write one HTML file on a model or a study. It works offline."""
    from reclick import studies
    from reclick.display.text import console, say

    load_plugins(plugin)
    rows: dict[str, Any] = {"against": against, "by": by or (), "events": events, "join": join}
    written = studies.report(source, data, out=out, device=device, **rows, **keywords(reading))
    say(console(stderr=json), f"Wrote {written}. Open it in a browser.")
    if json:
        print_json({"report": str(written)})
