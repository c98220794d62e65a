"""From a path, folder or glob to the files that it stands for."""

import glob
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TypeVar
from urllib.parse import unquote

from reclick.data.containers import Stored, members
from reclick.data.containers.streams import Spooled
from reclick.data.formats import companions_of
from reclick.errors import InputError, suggest

_Path = TypeVar("_Path", bound=PurePath)

_PACKED = r"(\.(gz|zst|zstd|bz2|xz|zip))?"
# Names that surely hold data, and then names that do where a folder has none of those.
_DATA_NAMES = (
    r".*\.(csv|tsv|parquet|pq|jsonl|ndjson|arrows?|feather|ipc|inter|libsvm|libfm|libffm)"
    r"|part-\d+[^.]*(\.json|\.txt)?",
    r"(?!readme|licen[cs]e)(.*\.(xlsx|json|txt|dat|data|svm|ffm|zip|gz|zst|bz2|xz)|day_\d+|\d+_\d+)",
)


def files_of(source: str | os.PathLike[str]) -> list[Path]:
    """The files that a path, folder or glob stands for, with part-2 before part-10."""
    path = Path(source).expanduser()
    if os.path.isdir(path):  # noqa: PTH112  (unlike Path.is_dir, it never raises)
        inside = [file.relative_to(path) for file in path.rglob("*") if file.is_file()]
        found = [path / file for file in _data_files(inside)]
        if not found:
            raise InputError(
                f"The folder {source} holds no file that is named like data. Name one."
            )
        tables = {table.resolve() for file in found for table in companions_of(file)}
        return [file for file in found if not tables or file.resolve() not in tables]
    if os.path.exists(path):  # noqa: PTH110
        return [path]
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=_natural_order)  # noqa: PTH207
    if matches:
        return list(dict.fromkeys(file for match in matches for file in files_of(match)))
    if re.search(r"[*?\[]", str(source)):
        raise InputError(f"No file matches {source}. Check the pattern.")
    neighbours = [file.name for file in path.parent.glob("*")]
    hint = suggest(path.name, neighbours)
    raise InputError(
        f"{source} does not exist. {hint if hint.endswith('?') else 'Check the path.'}"
    )


def passed_over(source: str | os.PathLike[str]) -> list[Path]:
    """A folder's files that may hold data, but give way to those that surely do."""
    folder = Path(source).expanduser()
    if not os.path.isdir(folder):  # noqa: PTH112
        return []
    inside = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    return _data_files(list(set(inside) - set(_data_files(inside))))


def stored_in(source: str | os.PathLike[str]) -> list[Stored]:
    """As `files_of`, with each zip archive read like a folder."""
    paths = files_of(source)
    # Spark leaves an empty file for a partition without rows.
    paths = [path for path in paths if path.stat().st_size] or paths[:1]
    found = []
    for path in paths:
        whole = Stored(path, str(source if isinstance(source, Spooled) else path))
        if (names := members(whole)) is None:
            found.append(whole)
            continue
        by_path = {PurePath(name): name for name in names if not _is_hidden(PurePath(name))}
        inside = list(by_path) if len(by_path) == 1 else _data_files(list(by_path))
        if not inside:
            raise InputError(f"{whole.name} holds no file that is named like data. Unpack it.")
        found += [Stored(path, f"{whole.name}/{by_path[each]}", by_path[each]) for each in inside]
    return found


def partitions(stored: Stored) -> dict[str, str | None]:
    """Folders named like date=2024-01-31 hold a column that their files leave out."""
    folders = PurePath(stored.member or stored.path).parent.parts
    found: dict[str, str | None] = {}
    for folder in itertools.takewhile(lambda part: "=" in part, reversed(folders)):
        name, _, value = map(unquote, folder.partition("="))
        found.setdefault(name, None if value == "__HIVE_DEFAULT_PARTITION__" else value)
    return found


def _data_files(files: Sequence[_Path]) -> list[_Path]:
    shown = [file for file in files if not _is_hidden(file)]
    for names in _DATA_NAMES:
        if found := [f for f in shown if re.fullmatch(f"(?:{names}){_PACKED}", f.name.lower())]:
            return sorted(found, key=_natural_order)
    return []


def _is_hidden(file: PurePath) -> bool:
    return any(part.startswith((".", "_", "~$")) for part in file.parts)


def _natural_order(path: PurePath) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
