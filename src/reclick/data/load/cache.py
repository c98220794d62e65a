"""Keeping prepared data on the disk, so that a second run starts at once."""

import hashlib
import json
import math
import os
import re
import shutil
import time
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from reclick.arrays.scratch import cache_folder
from reclick.data.io import sources
from reclick.data.io.remote import is_url
from reclick.data.io.sources import Source
from reclick.data.load.cache_entries import read_entry, write_entry
from reclick.data.load.training_data import Prepared, prepare
from reclick.data.state.settings import DataSettings
from reclick.data.store.periods import ledger_entries
from reclick.digest import source_digest
from reclick.errors import InputError, ReclickWarning, first_line
from reclick.forks import check_not_forked

FEWEST_BYTES = 1 << 20
"""Less input than this is prepared about as fast as it is found in the cache."""

_USUAL_GB = 50
_BYTES_A_HASH = 1 << 26
_DRAFT_SECONDS = 3600
_OWN_FILE = re.compile(r"[0-9a-f]{32}\.(prepared|vectors|draft)")


def prepare_with_cache(
    data: Source,
    settings: DataSettings,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    real_labels: bool = False,
) -> Prepared:
    """What `prepare` gives. Only input that is all files is cached."""
    check_not_forked()
    given = {"valid": valid, "test": test, "join": join}
    build = partial(prepare, data, settings, real_labels=real_labels, **given)
    find_key = partial(_key, [data, *given.values()], settings, real_labels)
    folder = cache_folder()
    if folder is None or (key := find_key()) is None:
        return build()
    path, most_bytes = folder / f"{key}.prepared", _most_bytes()
    with suppress(OSError, ValueError):
        found = read_entry(path)
        with suppress(OSError):
            os.utime(path)
        return found
    prepared = build()
    try:
        # A file that changed while it was being read must not be filed under its old content.
        return _stored(prepared, path, most_bytes, lambda: find_key() == key)
    except OSError as error:
        warnings.warn(
            f"The prepared data is not kept in {folder} ({first_line(error)}), so the next run "
            "will prepare it again. Set RECLICK_CACHE to another folder or to off, or raise "
            "RECLICK_CACHE_GB.",
            ReclickWarning,
            stacklevel=2,
        )
        return prepared


def _stored(prepared: Prepared, path: Path, most: int, is_current: Callable[[], bool]) -> Prepared:
    """Gives the entry's own copy, which frees the scratch files."""
    folder = path.parent
    folder.mkdir(0o700, parents=True, exist_ok=True)
    ledger_entries(prepared.whole, "files")
    for rows in prepared.rows.values():
        _ = rows.fingerprint
    _evict(folder, most)
    draft = folder / f"{uuid.uuid4().hex}.draft"
    try:
        # Half of the free space stays free, for the model and its checkpoints.
        write_entry(prepared, draft, min(most, shutil.disk_usage(folder).free // 2))
        if not is_current():
            return prepared
        _evict(folder, most - draft.stat().st_size)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError, ValueError):
        return read_entry(path)
    return prepared


def _evict(folder: Path, room: int) -> None:
    """Keep the entries that were used last and fit `room`. Remove the drafts of dead runs."""
    files = []
    for path in folder.iterdir():
        with suppress(OSError):
            files += [(path, path.stat())] if _OWN_FILE.fullmatch(path.name) else []
    for path, facts in sorted(files, key=lambda file: -file[1].st_mtime_ns):
        is_draft = path.suffix == ".draft"
        room -= 0 if is_draft else facts.st_size
        if time.time() - facts.st_mtime > _DRAFT_SECONDS if is_draft else room < 0:
            # A run that has the entry open keeps its content, or on Windows prevents this.
            with suppress(OSError):
                path.unlink()


def _most_bytes() -> int:
    stated = os.environ.get("RECLICK_CACHE_GB") or _USUAL_GB
    with suppress(ValueError):
        if 0 < float(stated) < math.inf:
            return int(float(stated) * 1e9)
    raise InputError(f"RECLICK_CACHE_GB is {stated!r}. Give a number above 0, as in {_USUAL_GB}.")


def _key(given: list[Source | None], settings: DataSettings, real_labels: bool) -> str | None:
    """Of all that the result depends on. Names count too: messages and partitions hold them."""
    if not all(_is_on_disk(part) for source in given for part in sources.each(source)):
        return None
    try:
        files = [sources.files(source, settings.read) for source in given[:-1]]
        files.append(sources.files(given[-1], settings.read.for_tables()))
        if sum(file.stat().st_size for each in files for file in each) < FEWEST_BYTES:
            return None
        contents = [[(str(file), _digests(file)) for file in each] for each in files]
    except OSError:
        return None
    names = [list(map(str, sources.each(source))) for source in given]
    facts = [_code(), settings.model_dump_json(), real_labels, names, contents]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _is_on_disk(part: object) -> bool:
    """A frame is not, and neither is a pipe, which can be read only once."""
    if not isinstance(part, str | os.PathLike) or part == "-" or is_url(part):
        return False
    path = os.path.expanduser(part)  # noqa: PTH111  (unlike Path, these never raise)
    return os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)  # noqa: PTH110, PTH112, PTH113


def _digests(path: Path) -> list[str]:
    """Every byte is read: a file can change and yet keep its size and its time."""

    def digest(start: int) -> str:
        state = hashlib.sha256()
        with path.open("rb") as file:
            file.seek(start)
            while file.tell() < start + _BYTES_A_HASH and (piece := file.read(1 << 20)):
                state.update(piece)
        return state.hexdigest()

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(digest, range(0, path.stat().st_size, _BYTES_A_HASH)))


def _code() -> str:
    """The code that prepares data, and the libraries that it does so with."""
    return f"{source_digest(__name__)} {np.__version__} {pl.__version__}"
