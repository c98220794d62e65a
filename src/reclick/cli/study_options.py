"""What the commands of the studies share."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import SettingFlags

StudyFolder = Annotated[
    Path, Parameter(help="The study's folder. With the same one, a study goes on where it stopped.")
]


def parsed(key: str, value: str) -> Any:
    """One value, as --set would read it."""
    return SettingFlags(set=[f"{key}={value}"]).keywords()["settings"][key]
