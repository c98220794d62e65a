"""Running the user's own modules, so that their networks and losses get registered."""

import importlib
import runpy
from importlib.util import find_spec
from pathlib import Path

from reclick.errors import InputError


def load_plugins(plugins: list[str] | None) -> None:
    for plugin in plugins or []:
        if Path(plugin).is_file():
            runpy.run_path(plugin, run_name=Path(plugin).stem)
        elif _is_module(plugin):
            importlib.import_module(plugin)
        else:
            raise InputError(
                f"The plug-in {plugin} is no file and no installed module. Check the name."
            )


def _is_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except (ImportError, ValueError):
        return False
