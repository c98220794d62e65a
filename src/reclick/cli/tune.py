import re
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Data, Json, Plugins, RunFlags, StudyFolder, assignment
from reclick.cli.study import run_study
from reclick.errors import InputError

Search = Annotated[
    list[str] | None,
    Parameter(help="Search this in place of the usual: key=LOW..HIGH or key=A,B,C. Repeatable."),
]


def tune(
    data: Data,
    /,
    *,
    out: StudyFolder,
    minutes: Annotated[float, Parameter(help="The time budget; 10 by default.")] = 10,
    trials: Annotated[int, Parameter(help="The most trials in all; 50 by default.")] = 50,
    search: Search = None,
    plugin: Plugins = None,
    json: Json = False,
    flags: RunFlags = RunFlags(),
) -> dict[str, Any]:
    """Search for better settings, and write them to a file for --config.

    What a flag, --set or --config fixes is not searched.
    """
    from reclick import studies

    space = dict(map(_dimension, search)) if search else None
    budget = {"minutes": minutes, "trials": trials}
    return run_study(studies.tune, data, out, json, search=space, **budget, **flags.keywords())


def _dimension(flag: str) -> tuple[str, Any]:
    from reclick.studies.grid import alternatives

    key, _, text = (part.strip() for part in flag.partition("="))
    if ".." not in text and len(values := alternatives(key, text)) > 1:
        return key, [assignment(f"{key}={value}")[1] for value in values]
    try:
        low, high = (int(e) if re.fullmatch(r"\d+", e) else float(e) for e in text.split(".."))
    except ValueError:
        raise InputError(
            f"--search {flag} gives no range and no choices. "
            f"Write it as {key}=LOW..HIGH or {key}=A,B,C."
        ) from None
    return key, (low, high)
