"""Data in object stores and on web servers. It is copied to temporary files, and read there."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from reclick import extras
from reclick.data.io.files import Copy
from reclick.data.io.lakes import MARKS
from reclick.data.io.layouts import FORMATS
from reclick.errors import InputError, first_line

_NEEDS = {"http": "aiohttp", "https": "aiohttp", "s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
_ALIASES = {"s3a": "s3", "s3n": "s3"}
"""As Spark writes them."""
_MAGIC = r"[*?\[]"


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", source))


@dataclass
class _Part(Copy):
    path: Path
    name: str
    whole: Copy


class Download(Copy):
    """A copy of a file, a folder or a glob's matches, which is deleted with this object."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        scheme = _ALIASES.get(scheme.lower(), scheme.lower())
        self._is_web = scheme in ("http", "https")
        # A password or a signature must not reach a message, or the model's ledger.
        shown = re.sub(r"^[^/]*@", "", re.sub(r"[?#].*", "", rest) if self._is_web else rest)
        self.name = f"{url.partition('://')[0]}://{shown}".rstrip("/")
        for module in filter(None, ("fsspec", _NEEDS.get(scheme))):
            extras.require("cloud", f"Reading {self.name}", module)
        self._root = Path(tempfile.mkdtemp(prefix="reclick-"))
        weakref.finalize(self, shutil.rmtree, self._root, ignore_errors=True)
        try:
            self._fetch(f"{scheme}://{rest}")
        except InputError:
            raise
        except Exception as error:  # The stores' errors share no base of their own.
            cause = error.__cause__ if self._is_web and error.__cause__ else error
            reason = re.sub(r",? *(url=)?'?\w+://\S+", "", first_line(cause))
            reason = "it does not exist" if isinstance(cause, FileNotFoundError) else reason
            raise InputError(
                f"{self.name} cannot be read ({reason or type(cause).__name__}). Check the "
                f"address, your credentials, and the room in {self._root.parent}."
            ) from None

    def beside(self, path: Path) -> Copy:
        """Another file of this copy, which it keeps alive."""
        return _Part(path, self.named(str(path)), self)

    def named(self, name: str) -> str:
        own = os.fspath(self)
        common = os.path.commonpath([own, name])
        above = len(Path(own).parts) - len(Path(common).parts)
        start = self.name.rsplit("/", above)[0] if above else self.name
        return start + name.removeprefix(common).replace(os.sep, "/")

    def _fetch(self, url: str) -> None:
        from fsspec.core import url_to_fs

        self._store, path = url_to_fs(url)
        own = urlsplit(path).path if self._is_web else path
        self.path = self._local(own) if own.strip("/") else self._root / "data"
        if self._is_web:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._store.get_file(path, str(self.path))
        else:
            # A long-lived process must see the files that have come since its last call.
            self._store.invalidate_cache()
            for file in dict.fromkeys(self._files(path)):
                self._get(file, self._local(file))
        self._fetch_companions(path.rpartition("/")[0])

    def _files(self, path: str) -> Iterator[str]:
        store = self._store
        if store.isfile(path):
            yield path
            return
        matches = [path] if store.exists(path) else []
        matches = matches or (store.glob(path) if re.search(_MAGIC, path) else [])
        above = [str(each) for each in PurePosixPath(path).parents if each.name]
        if not matches:
            # A path may lead into a zip archive.
            archive = next((a for a in above if a.endswith(".zip") and store.isfile(a)), None)
            if archive is None:
                raise FileNotFoundError(path)
            yield archive
            return
        yield from (file for match in matches for file in store.find(match))
        # A part of a table is read by the table's log, which lies above it.
        for folder in (each for each in above if not re.search(_MAGIC, each)):
            for mark, pattern in MARKS.values():
                with suppress(OSError):
                    found = store.find(f"{folder}/{mark}", maxdepth=1)
                    yield from (f for f in found if re.fullmatch(pattern, PurePosixPath(f).name))

    def _fetch_companions(self, folder: str) -> None:
        """The tables that a format keeps beside its log."""
        for format in FORMATS if self.path.is_file() else ():
            for table in format.companions(self.path):
                place = f"{folder}/{Path(os.path.relpath(table, self.path.parent)).as_posix()}"
                if not table.exists() and self._store.exists(place := _without_dots(place)):
                    self._get(place, table)

    def _get(self, file: str, local: Path) -> None:
        # Consoles and Hadoop make empty objects that stand for folders.
        if not file.endswith("/") and not local.is_dir():
            local.parent.mkdir(parents=True, exist_ok=True)
            self._store.get_file(file, str(local))

    def _local(self, path: str) -> Path:
        """No name may lead out of the copy."""
        parts = re.split(r"[/\\]", path)
        return self._root.joinpath(*(p.replace(":", "%3A") for p in parts if p.strip(".")))


def _without_dots(path: str) -> str:
    return re.sub(r"[^/]+/\.\./", "", path)
