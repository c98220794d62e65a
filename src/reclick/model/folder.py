"""A folder of immutable versions, and a CURRENT file that names the one in use."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reclick.errors import InputError
from reclick.files import digest, flush, move, replacing
from reclick.model.locks import as_only_writer
from reclick.model.storage import StoredFile, reading, writing

_NAME = re.compile(r"\d{6,}")
_CHECKSUMS = "checksums.json"

Writer = Callable[[Path], Mapping[str, str]]
"""Fills a folder, and gives the checksums of those files for which it knows them already."""


@dataclass(frozen=True)
class Version:
    path: Path

    @cached_property
    def checksums(self) -> dict[str, str]:
        with reading(self.path / _CHECKSUMS):
            return dict(json.loads((self.path / _CHECKSUMS).read_text(encoding="utf-8")))

    def file(self, name: str) -> StoredFile:
        with reading(self.path / _CHECKSUMS):
            return StoredFile(self.path.absolute() / name, self.checksums[name])

    def parent(self) -> "Version | None":
        """The version that was current when this one was published, if it is still there."""
        older = [v for v in _versions(self.path.parent) if int(v.name) < int(self.path.name)]
        with suppress(OSError, ValueError):
            name = (self.path / "PARENT").read_text(encoding="ascii").strip()
            older = [version for version in older if version.name == name]
        return Version(older[-1]) if older else None


def current_version(folder: Path) -> Version:
    try:
        if not folder.exists():
            raise InputError(f"The model {folder} does not exist. Check the path, or train one.")
        name = (folder / "CURRENT").read_text(encoding="utf-8", errors="replace").strip()
    except OSError as error:
        raise InputError(
            f"{folder} is no reclick model: it has no CURRENT file to read. Give the folder that "
            "`reclick train --out` wrote, or finish that run with --resume."
        ) from error
    if not _NAME.fullmatch(name) or not (folder / "versions" / name).is_dir():
        raise InputError(
            f"{folder / 'CURRENT'} names the version {name[:40]!r}, which is not there. "
            "Copy the whole folder again, or write the name of a folder in versions/ into it."
        )
    return Version(folder / "versions" / name)


def current_or_none(folder: Path) -> Version | None:
    try:
        return current_version(folder)
    except InputError:
        return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the one writer of `folder`."""
    with writing(folder):
        _check_target(folder)
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock = as_only_writer(folder)
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            if is_new and {path.name for path in folder.iterdir()} <= {".lock"}:
                shutil.rmtree(folder)


def publish(folder: Path, write: Writer, keep: int) -> Version:
    """Have `write` fill a new version, then switch to it. Until then readers see the old one.

    The caller holds the lock. A version that equals the current one is not published again.
    """
    versions, parent = folder / "versions", current_or_none(folder)
    draft = versions / f".draft-{uuid.uuid4().hex}"
    try:
        with writing(folder):
            for abandoned in versions.glob(".draft-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            draft.mkdir(parents=True)
            # Where CURRENT is damaged, the versions that it might have named are kept.
            parent = parent or next(map(Version, reversed(_versions(versions))), None)
            known = write(draft)
            checksums = {f.name: known.get(f.name) or digest(f) for f in sorted(draft.iterdir())}
            if parent is not None and _is_intact_with(parent, checksums):
                _switch(folder, parent)
                return parent
            (draft / _CHECKSUMS).write_text(json.dumps(checksums, indent=1), encoding="utf-8")
            (draft / "PARENT").write_text(parent.path.name if parent else "", encoding="ascii")
            for path in (*draft.iterdir(), draft):
                flush(path)
            number = max((int(version.name) for version in _versions(versions)), default=0) + 1
            version = Version(versions / f"{number:06}")
            move(draft, version.path)
            flush(versions)
            _switch(folder, version)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _prune(version, keep)
    return version


def roll_back(folder: Path) -> Version:
    """Switch to the version before the current one, which stays on disk until the next publish."""
    current_version(folder)
    with locked(folder):
        parent = current_version(folder).parent()
        if parent is None:
            raise InputError(f"{folder} has no earlier version to go back to. It stays as it is.")
        try:
            _check_files(parent)
        except InputError as error:
            raise InputError(
                f"The earlier version cannot be used. {str(error).partition('. Restore')[0]}."
            ) from error
        with writing(folder):
            _switch(folder, parent)
    return parent


def _switch(folder: Path, version: Version) -> None:
    with replacing(folder / "CURRENT") as scratch:
        scratch.write_text(f"{version.path.name}\n", encoding="ascii")


def _prune(newest: Version, keep: int) -> None:
    kept = [newest]
    while len(kept) < keep and (parent := kept[-1].parent()):
        kept.append(parent)
    for path in _versions(newest.path.parent):
        if Version(path) not in kept:
            # Renamed first, so that a kill cannot leave half a version under a version's name.
            with suppress(OSError):
                shutil.rmtree(path.rename(path.with_name(f".draft-{uuid.uuid4().hex}")))


def _versions(versions: Path) -> list[Path]:
    return sorted(
        (v for v in versions.iterdir() if _NAME.fullmatch(v.name)), key=lambda v: int(v.name)
    )


def _check_files(version: Version) -> None:
    for name in version.checksums:
        version.file(name).checked()


def _is_intact_with(version: Version, checksums: dict[str, str]) -> bool:
    try:
        if version.checksums != checksums:
            return False
        _check_files(version)
    except InputError:
        return False
    return True


def _check_target(folder: Path) -> None:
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


def _is_foreign(path: Path) -> bool:
    """A first save that was killed leaves `versions` behind, and no CURRENT."""
    if path.name == "versions" and path.is_dir():
        return not all(v.name.startswith(".") or _NAME.fullmatch(v.name) for v in path.iterdir())
    return not path.name.startswith(".")
