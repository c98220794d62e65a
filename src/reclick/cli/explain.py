from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Data, Device, Json, ModelFolder, Plugins, ScoringFlags
from reclick.errors import InputError

_ROWS = "Explain the scores of these rows instead, counted from 0, as in 0,5. They need no label."
_METRIC = "The metric to measure in. Unset: the one that chose the model, or else auc."


def explain(
    model: ModelFolder,
    data: Data,
    /,
    *,
    rows: Annotated[str | None, Parameter(help=_ROWS)] = None,
    outcome: Annotated[str | None, Parameter(help="Of several: which. Unset: the first.")] = None,
    metric: Annotated[str | None, Parameter(help=_METRIC)] = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
    scoring: ScoringFlags = ScoringFlags(),
) -> dict[str, Any]:
    """Show what each column, history and family of signals is worth, or why a row got its score."""
    from reclick import api
    from reclick.display.explanation import importance_sheet, show_contributions
    from reclick.display.text import console

    try:
        chosen = None if rows is None else [int(each) for each in rows.split(",")]
    except ValueError:
        raise InputError(f"--rows is {rows!r}. Give numbers from 0, as in --rows 0,5.") from None
    loaded = api.load(model, device=device)
    found = loaded.explain(data, rows=chosen, outcome=outcome, metric=metric, **scoring.keywords())
    if not json and chosen is None:
        importance_sheet(found).show(console(stderr=False))
    elif not json:
        show_contributions(console(stderr=False), found)
    return found
