from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Data, Json, Plugins, RunFlags, StudyFolder
from reclick.cli.study import run_study


def diagnose(
    data: Data,
    /,
    *,
    out: StudyFolder,
    quick: Annotated[bool, Parameter(help="Run only what the answer needs: 8 runs.")] = False,
    plugin: Plugins = None,
    json: Json = False,
    flags: RunFlags = RunFlags(),
) -> dict[str, Any]:
    """Find out whether the data overfits after one epoch, where, and what helps.

    It trains about 24 models, each for 5 epochs unless --epochs says otherwise.
    """
    from reclick import studies

    return run_study(studies.diagnose, data, out, json, quick=quick, **flags.keywords())
