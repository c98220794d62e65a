from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.evaluate import Against, By
from reclick.cli.options import Device, Json, Plugins, ScoringFlags, standard_input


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
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
    scoring: ScoringFlags = ScoringFlags(),
) -> dict[str, Any]:
    """Write one HTML file on a model or a study. It works offline."""
    from reclick import studies
    from reclick.display.text import console, say

    rows = {"against": against, "by": by or (), **scoring.keywords()}
    written = studies.report(source, data, out=out, device=device, **rows)
    say(console(stderr=json), f"Wrote {written}. Open it in a browser.")
    return {"report": str(written)}
