from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Data, Json, Log, Mlflow, Plugins, Resume, RunFlags
from reclick.ranks import is_quiet


def train(
    data: Data,
    /,
    *,
    out: Annotated[Path, Parameter(help="The model folder to write.")],
    resume: Resume = False,
    log: Log = None,
    mlflow: Mlflow = False,
    plugin: Plugins = None,
    json: Json = False,
    flags: RunFlags = RunFlags(),
) -> dict[str, Any]:
    """Train a model and save it."""
    from reclick import api
    from reclick.api.runs import checkpoint_folder
    from reclick.cli.metrics_log import log_to
    from reclick.cli.tracking import tracker
    from reclick.display.closing import show_closing
    from reclick.display.run import RunDisplay
    from reclick.display.text import console
    from reclick.training.summary import Summary

    screen = console(stderr=json)
    track = tracker(mlflow, screen)
    with checkpoint_folder(out.expanduser()):
        model = api.train(
            data,
            checkpoints=out,
            resume=resume,
            progress=RunDisplay(screen),
            callback=log_to(log),
            **flags.keywords(),
        )
        model.save(out)
    if not is_quiet():
        show_closing(screen, Summary(**model.summary), out)
    track(model)
    return model.summary
