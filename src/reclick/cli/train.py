from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reclick.cli.options import (
    Data,
    DataFlags,
    Json,
    Log,
    Plugins,
    Resume,
    SettingFlags,
    TrainingFlags,
    keywords,
    print_json,
)
from reclick.cli.plugins import load_plugins
from reclick.ranks import is_quiet


def train(
    data: Data,
    /,
    *,
    out: Annotated[Path, Parameter(help="The model folder to write.")],
    resume: Resume = False,
    log: Log = None,
    plugin: Plugins = None,
    json: Json = False,
    columns: DataFlags | None = None,
    training: TrainingFlags | None = None,
    settings: SettingFlags | None = None,
) -> None:
    """Train a model and save it."""
    from reclick import api
    from reclick.api.runs import checkpoint_folder
    from reclick.cli.metrics_log import log_to
    from reclick.display.closing import show_closing
    from reclick.display.run import RunDisplay
    from reclick.display.text import console
    from reclick.training.summary import Summary

    load_plugins(plugin)
    screen = console(stderr=json)
    with checkpoint_folder(out.expanduser()):
        flags = keywords(columns, training, settings)
        model = api.train(
            data,
            checkpoints=out,
            resume=resume,
            progress=RunDisplay(screen),
            callback=None if is_quiet() else log_to(log),
            **flags,
        )
        model.save(out)
    if is_quiet():
        return
    show_closing(screen, Summary(**model.summary), out)
    if json:
        print_json(model.summary)
