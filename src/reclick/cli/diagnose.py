from typing import Annotated

from cyclopts import Parameter

from reclick.cli.options import (
    Data,
    DataFlags,
    Json,
    Plugins,
    SettingFlags,
    TrainingFlags,
    keywords,
    print_json,
)
from reclick.cli.plugins import load_plugins
from reclick.cli.study_options import StudyFolder


def diagnose(
    data: Data,
    /,
    *,
    out: StudyFolder,
    quick: Annotated[bool, Parameter(help="Run only what the answer needs: 8 runs.")] = False,
    plugin: Plugins = None,
    json: Json = False,
    columns: DataFlags | None = None,
    training: TrainingFlags | None = None,
    settings: SettingFlags | None = None,
) -> None:
    """Find out whether the data overfits after one epoch, where, and what helps.

    It trains about 24 models, each for 5 epochs unless --epochs says otherwise.
    """
    from reclick import studies
    from reclick.display.findings import show_study
    from reclick.display.studies import StudyDisplay
    from reclick.display.text import console

    load_plugins(plugin)
    screen, flags = console(stderr=json), keywords(columns, training, settings)
    study = studies.diagnose(data, out=out, quick=quick, progress=StudyDisplay(screen), **flags)
    show_study(screen, study, out)
    if json:
        print_json(study)
