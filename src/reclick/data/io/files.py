"""A file's bytes, out of whatever archive and compression they are in."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any

from reclick.data.io.settings import ReadSettings
from reclick.errors import InputError, first_line
from reclick.files import remove

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FREE_BYTES = 64_000_000
"""Up to this size, a file may decompress to any multiple of its own."""

_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): zstd.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
}
# A zip archive raises the last two for a password and for an unknown method.
_FAULTS = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile),
    *(RuntimeError, NotImplementedError),
)


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """The name that messages use."""
    member: str | None = None
    """Its name inside the zip archive at `path`."""
    partitions: tuple[tuple[str, str | None], ...] = ()
    """The columns that its table's log gives one value for the whole file."""
    columns: tuple[str, ...] = ()
    """The columns of its table. A file that is older than one of them lacks it."""

    def unreadable(self, error: BaseException) -> InputError:
        if isinstance(error, OSError) and error.errno:
            return InputError(
                f"{self.name} cannot be read ({first_line(error)}). "
                "Check the file and its permissions."
            )
        return InputError(
            f"{self.name} is damaged or cut short ({first_line(error)}). Copy or export it again."
        )


class Copy:
    """A path of our own, which stands for what the user has named."""

    path: Path
    name: str

    def named(self, name: str) -> str:
        """What messages call the file `name` of this copy."""
        return name.replace(os.fspath(self), self.name)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return self.name


class Spooled(Copy):
    """A copy of a stream in a temporary file, which is deleted with this object."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        with tempfile.NamedTemporaryFile(prefix="reclick-", delete=False) as file:
            self.path = Path(file.name)
            weakref.finalize(self, remove, self.path)
            try:
                shutil.copyfileobj(stream, file, 1 << 20)
            except OSError as error:
                raise InputError(
                    f"{name} cannot be copied to {self.path.parent} ({first_line(error)}). "
                    "Make room there, or point TMPDIR elsewhere."
                ) from error


@contextmanager
def opened(file: File, settings: ReadSettings) -> Iterator[io.BufferedReader]:
    with ExitStack() as stack:
        try:
            raw = stack.enter_context(file.path.open("rb"))
            stream: Any = raw
            if file.member is not None:
                archive = stack.enter_context(zipfile.ZipFile(raw))
                stream = stack.enter_context(archive.open(file.member))
            start = stream.peek(10)
            for magic, decompressor in _DECOMPRESSORS.items():
                if start.startswith(magic):
                    stream = stack.enter_context(decompressor(stream))
        except _FAULTS as error:
            raise file.unreadable(error) from error
        yield io.BufferedReader(_Guarded(stream, raw, file, settings))


def seekable(file: File, settings: ReadSettings) -> Path | Spooled:
    """The content as a plain file, for readers that need to seek."""
    with opened(file, settings) as stream, file.path.open("rb") as raw:
        is_plain = stream.peek(8)[:8] == raw.read(8) and file.member is None
        return file.path if is_plain else Spooled(stream, file.name)


def check_expansion(name: str, unpacked: int, packed: int, settings: ReadSettings) -> None:
    if unpacked > max(FREE_BYTES, settings.max_expansion * packed):
        raise InputError(
            f"{name} decompresses to over {settings.max_expansion:,} times its size. "
            "If that is real data, raise read.max_expansion."
        )


class _Guarded(io.RawIOBase):
    """A stream whose errors name the file, and which enforces `read.max_expansion`."""

    def __init__(self, stream: Any, raw: IO[bytes], file: File, settings: ReadSettings) -> None:
        self.stream, self.raw, self.file, self.settings = stream, raw, file, settings
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self.stream.readinto(buffer)
        except _FAULTS as error:
            raise self.file.unreadable(error) from error
        self.count += size
        check_expansion(self.file.name, self.count, self.raw.tell(), self.settings)
        return size


def file_at(path: Path) -> File | None:
    """The file at `path`, if any. A zip archive is read like a folder: `data.zip/train.csv`."""
    if os.path.exists(path):  # noqa: PTH110  (unlike Path.exists, it never raises)
        return None if path.is_dir() else File(path, str(path))
    archive, inside = archive_of(path)
    return File(archive, str(path), inside[path]) if path in inside else None


def archive_of(path: Path) -> tuple[Path, dict[Path, str]]:
    """The zip archive that `path` is or lies in, and its members' names by their paths.

    There are no members if there is no such archive. An Excel workbook does not count as one.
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
        raise File(archive, str(archive)).unreadable(error) from error
    # No name may lead out of the archive.
    relative = {name: PurePath(name).relative_to(PurePath(name).anchor) for name in names}
    inside = {archive / each: name for name, each in relative.items() if ".." not in each.parts}
    is_workbook = any(name.startswith("xl/workbook.") or name == "content.xml" for name in names)
    return archive, {} if is_workbook else inside
