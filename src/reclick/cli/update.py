from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import (
    Data,
    Device,
    Events,
    Json,
    Log,
    Mlflow,
    ModelFolder,
    NewerTables,
    Plugins,
    Resume,
    SettingFlags,
)
from reclick.errors import AlreadyTrainedError
from reclick.ranks import current, is_quiet


def update(
    model: ModelFolder,
    data: Data = [],  # noqa: B006
    /,
    *,
    journal: Annotated[
        str | None, Parameter(help="In place of DATA: a server's journal, a file or redis://...")
    ] = None,
    settle: Annotated[
        str | None, Parameter(help="How long the journal's clicks may take; 1h for most logs.")
    ] = None,
    since: Annotated[
        str | None, Parameter(help="Drop the journal's events before this time, for good.")
    ] = None,
    valid: Annotated[str | None, Parameter(help="Rows to measure after each pass.")] = None,
    test: Annotated[str | None, Parameter(help="Rows to measure at the end.")] = None,
    join: NewerTables = None,
    events: Events = None,
    force: Annotated[
        bool, Parameter(help="Pass the gate anyway, and train on data that was seen before.")
    ] = False,
    stage: Annotated[
        bool, Parameter(help="Save the new version, but leave the current one until `promote`.")
    ] = False,
    resume: Resume = False,
    batch_size: Annotated[int | None, Parameter(help="Rows in a step.")] = None,
    seed: Annotated[int | None, Parameter(help="By default, that of the first training.")] = None,
    device: Device = "cpu",
    log: Log = None,
    mlflow: Mlflow = False,
    plugin: Plugins = None,
    json: Json = False,
    settings: SettingFlags = SettingFlags(),
) -> dict[str, Any]:
    """Score the next period, then train on it. Only what passes the gate is saved."""
    from reclick import api
    from reclick.api.runs import checkpoint_folder
    from reclick.cli.metrics_log import log_to
    from reclick.cli.tracking import tracker
    from reclick.display.closing import show_update
    from reclick.display.run import RunDisplay
    from reclick.display.text import console, say
    from reclick.model import folder
    from reclick.training.checkpoints import clear_checkpoints
    from reclick.training.summary import Summary

    screen, place = console(stderr=json), model.expanduser()
    screen.quiet = is_quiet()
    folder.current_version(place)
    track = tracker(mlflow, screen)
    with checkpoint_folder(place):
        loaded = api.load(place, device=device)
        try:
            loaded.update(
                data or None,
                journal=journal,
                settle=settle,
                since=since,
                valid=valid,
                test=test,
                join=join,
                events=events,
                force=force,
                batch_size=batch_size,
                seed=seed,
                checkpoints=place,
                resume=resume,
                progress=RunDisplay(screen),
                callback=log_to(log),
                **settings.keywords(),
            )
        except AlreadyTrainedError as error:
            if not (resume and error.wholly):
                raise
            current().by_first(lambda: clear_checkpoints(place))
            done = "Nothing to resume: the model has been trained on all of this already."
            say(screen, error if journal else done)
        else:
            loaded.save(place, stage=stage)
            version = folder.staged(place)[-1] if stage else folder.current_version(place)
            show_update(screen, Summary(**loaded.summary), model, version.path.name, stage)
            track(loaded)
    return loaded.summary
