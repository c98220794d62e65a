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

from reclick.errors import InputError, suggest
from reclick.files import digest, flush, move, replacing
from reclick.model.locks import as_only_writer
from reclick.model.storage import StoredFile, reading, writing

_NAME = re.compile(r"\d{6,}")
_CHECKSUMS = "checksums.json"
_STAGED = "STAGED"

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


def publish(folder: Path, write: Writer, keep: int, stage: bool = False) -> Version:
    """Have `write` fill a new version, then switch to it, unless it is only to be staged.

    The caller holds the lock. A version that equals the current one is not published again.
    """
    versions, parent = folder / "versions", current_or_none(folder)
    if stage and parent is None:
        raise InputError(f"{folder} has no current version to stage one beside. Drop --stage.")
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
            for same in (v for v in staged(folder)[-1:] if stage and _is_intact_with(v, checksums)):
                return same
            (draft / _CHECKSUMS).write_text(json.dumps(checksums, indent=1), encoding="utf-8")
            (draft / "PARENT").write_text(parent.path.name if parent else "", encoding="ascii")
            for path in (*draft.iterdir(), draft):
                flush(path)
            number = max((int(version.name) for version in _versions(versions)), default=0) + 1
            version = Version(versions / f"{number:06}")
            move(draft, version.path)
            flush(versions)
            if stage:
                _note_staged(folder, [*staged(folder), version][-keep:])
            else:
                _switch(folder, version)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _prune(folder, keep)
    return version


def kept(folder: Path) -> list[Version]:
    """Oldest first."""
    return list(map(Version, _versions(folder / "versions")))


def ancestry(version: Version) -> list[Version]:
    """It, and then those that it came from."""
    found = [version]
    while parent := found[-1].parent():
        found.append(parent)
    return found


def staged(folder: Path) -> list[Version]:
    """Those that have never been current, oldest first."""
    names: list[str] = []
    with suppress(OSError, ValueError):
        names = (folder / _STAGED).read_text(encoding="ascii").split()
    return [version for version in kept(folder) if version.path.name in names]


def roll_back(folder: Path, to: str | int | None = None) -> Version:
    """The version that was current stays on disk until the next publish."""
    current_version(folder)
    with locked(folder):
        version = current_version(folder).parent() if to is None else _named(folder, to)
        if version is None:
            raise InputError(f"{folder} has no earlier version to go back to. It stays as it is.")
        return _make_current(folder, version, "The earlier version" if to is None else None)


def promote(folder: Path, name: str | int | None = None) -> Version:
    """Switch to a version, by default to the newest that is staged."""
    current_version(folder)
    with locked(folder):
        if name is not None:
            return _make_current(folder, _named(folder, name))
        if not (waiting := staged(folder)):
            raise InputError(
                f"{folder} has no staged version. Name one of `reclick versions`, or make one "
                "with `reclick update --stage`."
            )
        if waiting[-1].parent() != (current := current_version(folder)):
            raise InputError(
                f"Version {waiting[-1].path.name} was not staged from the current one, "
                f"{current.path.name}, and would undo it. To promote it anyway, name it."
            )
        return _make_current(folder, waiting[-1])


def _named(folder: Path, name: str | int) -> Version:
    by_name = {version.path.name: version for version in kept(folder)}
    if (found := by_name.get(str(name).strip().zfill(6))) is None:
        raise InputError(f"{folder} keeps no version {name}. {suggest('', by_name)}")
    return found


def _make_current(folder: Path, version: Version, called: str | None = None) -> Version:
    try:
        _check_files(version)
    except InputError as error:
        problem = str(error).partition(". Restore")[0]
        called = called or f"Version {version.path.name}"
        raise InputError(f"{called} cannot be used. {problem}.") from error
    with writing(folder):
        _switch(folder, version)
        if version in (waiting := staged(folder)):
            _note_staged(folder, [each for each in waiting if each != version])
    return version


def _switch(folder: Path, version: Version) -> None:
    with replacing(folder / "CURRENT") as scratch:
        scratch.write_text(f"{version.path.name}\n", encoding="ascii")


def _note_staged(folder: Path, versions: list[Version]) -> None:
    with replacing(folder / _STAGED) as scratch:
        scratch.write_text("".join(f"{each.path.name}\n" for each in versions), encoding="ascii")


def _prune(folder: Path, keep: int) -> None:
    """A staged version goes once those that came after it fill the room."""
    line = ancestry(current_version(folder))[:keep]
    waiting = [each for each in staged(folder) if int(each.path.name) > int(line[-1].path.name)]
    for version in kept(folder):
        if version not in (*line, *waiting):
            # Renamed first, so that a kill cannot leave half a version under a version's name.
            with suppress(OSError):
                path = version.path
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
