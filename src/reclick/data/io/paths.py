"""From a path, folder, archive or glob to the files that it stands for."""

import glob
import itertools
import os
import re
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from urllib.parse import unquote

from reclick.data.io.files import File, Spooled, archive_of, file_at
from reclick.data.io.layouts import companions_of
from reclick.errors import InputError, suggest

_PACKED = r"(\.(gz|zst|zstd|bz2|xz|zip))?"
# Names of data files. The second pattern applies only where no name matches the first.
_DATA_NAMES = (
    r".*\.(csv|tsv|parquet|pq|jsonl|ndjson|arrows?|feather|ipc|inter|libsvm|libfm|libffm)"
    r"|part-\d+[^.]*(\.json|\.txt)?",
    r"(?!readme|licen[cs]e)(.*\.(xlsx|json|txt|dat|data|svm|ffm|zip|gz|zst|bz2|xz)|day_\d+|\d+_\d+)",
)


def paths_of(source: str | os.PathLike[str]) -> list[Path]:
    """The files that `source` stands for, with part-2 before part-10. Some may be in archives."""
    path = Path(source).expanduser()
    if (inside := _inside(path)) is not None:
        found = inside if len(inside) == 1 and not path.is_dir() else _data_files(inside)
        if not found:
            hint = f" {suggest('', list(map(str, inside)))}" if inside else ""
            raise InputError(f"{source} holds no file that is named like data. Name one.{hint}")
        tables = {table.resolve() for file in found for table in companions_of(file)}
        logs = [file for file in found if not tables or file.resolve() not in tables]
        return [each for file in logs for each in (paths_of(file) if file.exists() else [file])]
    if file_at(path):
        return [path]
    _, packed = archive_of(path)
    matches = [file for file in packed if fnmatchcase(str(file), str(path))]
    matches += map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if matches:
        in_order = sorted(matches, key=_natural_order)
        return list(dict.fromkeys(file for match in in_order for file in paths_of(match)))
    if re.search(r"[*?\[]", str(source)):
        raise InputError(f"No file matches {source}. Check the pattern.")
    if packed:
        raise InputError(f"{source} does not exist. {suggest(str(path), list(map(str, packed)))}")
    hint = suggest(path.name, [file.name for file in path.parent.glob("*")])
    raise InputError(
        f"{source} does not exist. {hint if hint.endswith('?') else 'Check the path.'}"
    )


def passed_over(source: str | os.PathLike[str]) -> list[Path]:
    """Files of a folder or archive that may hold data, but are not read: others match better."""
    folder = Path(source).expanduser()
    inside = _inside(folder) or []
    return [f.relative_to(folder) for f in _data_files(set(inside) - set(_data_files(inside)))]


def files_in(source: str | os.PathLike[str]) -> list[File]:
    found = [file for path in paths_of(source) if (file := file_at(path))]
    if isinstance(source, Spooled):
        return [replace(e, name=e.name.replace(os.fspath(source), str(source))) for e in found]
    # Spark leaves an empty file for a partition without rows.
    return [each for each in found if each.path.stat().st_size] or found[:1]


def partitions(file: File) -> dict[str, str | None]:
    """Folders named like date=2024-01-31 hold a column that their files leave out."""
    folders = PurePath(file.member or file.path).parent.parts
    found: dict[str, str | None] = {}
    for folder in itertools.takewhile(lambda part: "=" in part, reversed(folders)):
        name, _, value = map(unquote, folder.partition("="))
        found.setdefault(name, None if value == "__HIVE_DEFAULT_PARTITION__" else value)
    return found


def _inside(path: Path) -> list[Path] | None:
    """The visible files in a folder, an archive or a folder inside one. None for other paths."""
    if os.path.isdir(path):  # noqa: PTH112  (unlike Path.is_dir, it never raises)
        files = [file for file in path.rglob("*") if file.is_file()]
    elif not (files := [file for file in archive_of(path)[1] if path in file.parents]):
        return None
    return [file for file in files if not _is_hidden(file.relative_to(path))]


def _data_files(files: Collection[Path]) -> list[Path]:
    for names in _DATA_NAMES:
        if found := [f for f in files if re.fullmatch(f"(?:{names}){_PACKED}", f.name.lower())]:
            return sorted(found, key=_natural_order)
    return []


def _is_hidden(file: PurePath) -> bool:
    return any(part.startswith((".", "_", "~$")) for part in file.parts)


def _natural_order(path: PurePath) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
