"""Zip archives, which are read like folders: `data.zip/train.csv` names a file in one."""

import os
import zipfile
from pathlib import Path, PurePath

from reclick.data.io.readers.streams import Stored
from reclick.data.io.readers.workbook import is_workbook


def stored_at(path: Path) -> Stored | None:
    """The file that is on the disk or in an archive, if there is one."""
    if os.path.exists(path):  # noqa: PTH110  (unlike Path.exists, it never raises)
        return None if path.is_dir() else Stored(path, str(path))
    archive, inside = archive_of(path)
    return Stored(archive, str(path), inside[path]) if path in inside else None


def archive_of(path: Path) -> tuple[Path, dict[Path, str]]:
    """The zip archive that `path` is or lies in, and the name there of each of its files.

    It has none if there is no such archive. A workbook is no archive.
    """
    archive = next((each for each in (path, *path.parents) if os.path.isfile(each)), None)  # noqa: PTH113
    if archive is None:
        return path, {}
    try:
        with archive.open("rb") as file:
            if file.read(4) != b"PK\x03\x04":
                return archive, {}
        with zipfile.ZipFile(archive) as opened:
            names = [info.filename for info in opened.infolist() if not info.is_dir()]
    except (OSError, zipfile.BadZipFile) as error:
        raise Stored(archive, str(archive)).unreadable(error) from error
    # No name may lead out of the archive.
    relative = {name: PurePath(name).relative_to(PurePath(name).anchor) for name in names}
    inside = {archive / each: name for name, each in relative.items() if ".." not in each.parts}
    return archive, {} if is_workbook(names) else inside
