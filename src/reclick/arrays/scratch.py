"""Where the cache and the scratch files go."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

import platformdirs

from reclick.errors import InputError, first_line


def cache_folder() -> Path | None:
    """None if the cache is turned off. It is no setting, since settings become part of a model."""
    stated = os.environ.get("RECLICK_CACHE", "")
    if stated.lower() == "off":
        return None
    return Path(stated).expanduser() if stated else platformdirs.user_cache_path("reclick", False)


def scratch_file() -> IO[bytes]:
    """A file that the system removes when it is closed, even after a kill.

    It lies beside the cache if it can, since the folder for temporary files is often memory.
    """
    _allow_many_files()
    if folder := cache_folder():
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            return tempfile.TemporaryFile(buffering=0, dir=folder)
    return tempfile.TemporaryFile(buffering=0)


def no_room(error: OSError) -> InputError:
    return InputError(
        "Data of this size needs scratch files, and none can be written in "
        f"{cache_folder() or 'the folder for temporary files'} ({first_line(error)}). "
        "Free some space, or set RECLICK_CACHE to a folder on a larger disk."
    )


def _allow_many_files() -> None:
    """Each map holds a file open, and wide data has more columns than the usual limit allows."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
        if 0 <= soft < wanted:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
