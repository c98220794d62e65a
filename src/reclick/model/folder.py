"""The model folder: immutable versions, and a CURRENT file that names the one in use."""

import os
import re
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from reclick.errors import InputError, first_line
from reclick.files import flush, replacing

_KEPT_VERSIONS = 2
_VERSION = re.compile(r"\d{6,}")


def check_target(folder: Path) -> None:
    """Refuse a place that cannot take a model, before any work is spent on one."""
    try:
        if folder.is_dir():
            own = (folder / "CURRENT").is_file() and (folder / "versions").is_dir()
            if not own and any(map(_is_foreign, folder.iterdir())):
                raise InputError(
                    f"{folder} holds files that are no reclick model. Choose a new or empty folder."
                )
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, and a model is a folder. Choose another name.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} cannot be written to. Choose another place for the model.")
    except OSError as error:
        raise _unwritable(folder, error) from error


def _is_foreign(path: Path) -> bool:
    """A first save that was killed leaves `versions` behind, and no CURRENT."""
    if path.name == "versions" and path.is_dir():
        return not all(v.name.startswith(".") or _VERSION.fullmatch(v.name) for v in path.iterdir())
    return not path.name.startswith(".")


def publish(folder: Path, write: Callable[[Path], None]) -> None:
    """Have `write` fill a new version, then switch to it. Until then readers see the old one."""
    check_target(folder)
    versions = folder / "versions"
    draft = versions / f".draft-{uuid.uuid4().hex}"
    try:
        draft.mkdir(parents=True)
        write(draft)
        for file in draft.iterdir():
            flush(file)
        older = sorted((v for v in versions.iterdir() if _VERSION.fullmatch(v.name)), key=_number)
        version = draft.rename(versions / f"{_number(older[-1]) + 1 if older else 1:06}")
        with replacing(folder / "CURRENT") as scratch:
            scratch.write_text(f"{version.name}\n", encoding="utf-8")
    except OSError as error:
        raise _unwritable(folder, error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for old in older[: max(len(older) + 1 - _KEPT_VERSIONS, 0)]:
        shutil.rmtree(old, ignore_errors=True)


def current_version(folder: Path) -> Path:
    try:
        if not folder.exists():
            raise InputError(f"The model {folder} does not exist. Check the path, or train one.")
        name = (folder / "CURRENT").read_text(encoding="utf-8", errors="replace").strip()
    except OSError as error:
        raise InputError(
            f"{folder} is no reclick model: it has no CURRENT file to read. "
            "Give the folder that `reclick train --out` wrote."
        ) from error
    version = folder / "versions" / name
    if not _VERSION.fullmatch(name) or not version.is_dir():
        raise InputError(
            f"{folder / 'CURRENT'} names the version {name[:40]!r}, which is not there. "
            "Copy the whole folder again."
        )
    return version


def _number(version: Path) -> int:
    return int(version.name)


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"The model cannot be written to {folder} ({first_line(error)}). "
        "What was there is unchanged. Free some space, or choose another place."
    )
