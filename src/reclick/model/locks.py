"""Locks that say whether the process that took them is still alive."""

import sys
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from reclick.errors import InputError


def has_locks(folder: Path) -> bool:
    """Some network and bucket file systems have none."""
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder, prefix=".") as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def as_only_writer(folder: Path) -> BaseFileLock:
    """The system frees its own lock when a writer dies. A file that stands in for one stays."""
    place, advice = folder.resolve(), ""
    lock: BaseFileLock
    if has_locks(place):
        lock = FileLock(place / ".lock", is_singleton=True)
    else:
        lock = SoftFileLock(place / ".writer", is_singleton=True)
        advice = (
            " This file system has no locks, so a writer that died looks the same. "
            f"If none is running, delete {folder / '.writer'}."
        )
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another reclick is writing to {folder}. Wait for it to finish, or stop it.{advice}"
        ) from None
    return lock
