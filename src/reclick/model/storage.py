"""Files that are checked when they are read: checksums, tensors, and scratch space."""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import polars as pl
import safetensors.torch
from filelock import FileLock
from torch import Tensor

from reclick.errors import InputError, first_line
from reclick.files import digest, remove
from reclick.model.locks import has_locks
from reclick.ranks import joined

_LIBRARY_ERRORS = (pl.exceptions.PolarsError, safetensors.SafetensorError)
_CLAIM = ".reclick"
_scratch_files: "weakref.WeakSet[StoredFile]" = weakref.WeakSet()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, *_LIBRARY_ERRORS) as error:
        raise InputError(
            f"{path} is missing or damaged ({first_line(error)}). "
            "Restore the folder from a copy, or go back a version with `reclick rollback`."
        ) from error


@contextmanager
def writing(place: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, *_LIBRARY_ERRORS) as error:
        raise InputError(
            f"{place} cannot be written to ({first_line(error)}). No saved model has changed. "
            "Free some space, or choose another place."
        ) from error


def write_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    safetensors.torch.save_file({name: t.cpu().contiguous() for name, t in tensors.items()}, path)
    # safetensors makes its files private, and a model is often served by another account.
    path.chmod(path.parent.stat().st_mode & 0o666)


class StoredFile:
    """A file that never changes, and its checksum."""

    def __init__(self, path: Path, checksum: str, scratch: "Scratch | None" = None) -> None:
        self._path, self.checksum = path, checksum
        self._pinned: IO[bytes] | None = None
        self.scratch = scratch
        """Set for a scratch file, which lives as long as anything refers to it."""
        if scratch is not None:
            weakref.finalize(self, remove, path)
            _scratch_files.add(self)

    def __deepcopy__(self, _: object) -> "StoredFile":
        return self

    def pin(self) -> None:
        """Hold the file open, so that its content outlives the removal of its version."""
        with suppress(OSError):
            self._pinned = self._path.open("rb")
            weakref.finalize(self, self._pinned.close)

    @property
    def path(self) -> Path:
        if self._pinned is not None and not self._path.exists():
            self._rescued = Scratch()
            path = self._rescued.folder() / self._path.name
            with writing(path.parent), path.open("wb") as copy:
                self._pinned.seek(0)
                shutil.copyfileobj(self._pinned, copy)
            self._pinned.close()
            self._path, self._pinned = path, None
        return self._path

    @property
    def files(self) -> Sequence["StoredFile"]:
        return [self]

    def __reduce__(self) -> tuple[type["StoredFile"], tuple[Path, str]]:
        """Another rank that is sent this file only borrows it, and never removes it."""
        return StoredFile, (self.path, self.checksum)

    def checked(self) -> Path:
        with reading(self.path):
            if digest(self.path) != self.checksum:
                raise ValueError("its checksum is wrong")
        return self.path

    def tensors(self) -> dict[str, Tensor]:
        with reading(self.checked()):
            return safetensors.torch.load_file(self.path)

    def frame(self) -> pl.DataFrame:
        with reading(self.checked()), self.path.open("rb") as file:
            return pl.read_parquet(file)

    def link_as(self, target: Path) -> None:
        """A second name where the file system allows one, else a copy."""
        try:
            os.link(self.path, target)
        except OSError:
            shutil.copyfile(self.path, target)


class Shards(StoredFile):
    """A bank in one file for each rank that wrote it. These exist only while a job runs."""

    def __init__(self, files: Sequence[StoredFile]) -> None:
        super().__init__(files[0].path.parent, checksum="")
        self._files = files

    @property
    def files(self) -> Sequence[StoredFile]:
        return self._files


class Scratch:
    """A folder for the banks that are not in memory. It is made at first use."""

    def __init__(self, parent: Path | None = None) -> None:
        self.parent = parent
        self._folder: Path | None = None

    def __deepcopy__(self, _: object) -> "Scratch":
        return self

    @staticmethod
    def sweep(parent: Path) -> None:
        """Remove the scratch folders in `parent`, but for those that a model in memory needs."""
        needed = {file.path.parent.name for file in _scratch_files}
        if job := joined().name:
            needed |= {folder.name for folder in parent.glob(f".scratch-{job}*")}
        for folder in parent.glob(".scratch-*"):
            if folder.name not in needed:
                shutil.rmtree(folder, ignore_errors=True)

    def write(self, tensors: Mapping[str, Tensor]) -> StoredFile:
        with writing(self._place):
            path = self._new_path()
            write_tensors(tensors, path)
            return StoredFile(path, digest(path), self)

    def link(self, file: StoredFile) -> StoredFile:
        """A file of this folder's own, which outlives the removal of `file`."""
        with writing(self._place):
            file.link_as(path := self._new_path())
        return StoredFile(path, file.checksum, self)

    def folder(self) -> Path:
        """Its name starts with the job's, so that no rank sweeps away another's."""
        if self._folder is None or not self._folder.is_dir():
            self._folder = self._place.absolute() / f".scratch-{joined().name}{uuid.uuid4().hex}"
            with writing(self._place):
                lock = None if self.parent else _claimed(self._folder)
                self._folder.mkdir(0o777 if self.parent else 0o700, parents=True)
            weakref.finalize(self, _remove_scratch, self._folder, lock)
        return self._folder

    @property
    def _place(self) -> Path:
        return self.parent or Path(tempfile.gettempdir())

    def _new_path(self) -> Path:
        return self.folder() / f"{uuid.uuid4().hex}.safetensors"


def _claimed(folder: Path) -> FileLock | None:
    """Lock a temporary folder's name, and remove the folders of processes that were killed."""
    if not has_locks(folder.parent):
        return None
    for path in folder.parent.glob(f".scratch-*{_CLAIM}"):
        # A claim is locked before its folder is made. The lock of a living owner raises.
        with suppress(OSError):
            if path.with_suffix("").is_dir():
                (abandoned := FileLock(path)).acquire(blocking=False)
                _remove_scratch(path.with_suffix(""), abandoned)
    lock = FileLock(folder.with_name(folder.name + _CLAIM), thread_local=False)
    lock.acquire()
    return lock


def _remove_scratch(folder: Path, lock: FileLock | None) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if lock is not None:
        lock.release()
        remove(Path(lock.lock_file))
