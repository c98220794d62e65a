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

from reclick.data.io.files import Copy, File, archive_of, file_at
from reclick.data.io.lakes import Lakes, absolute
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
    return list(_found(source))


def _found(source: str | os.PathLike[str]) -> dict[Path, File | None]:
    """Each path, with what the log of its table says of it, if it is in a table."""
    path = Path(source).expanduser()
    if (inside := _inside(path)) is not None:
        inside, live = _apart_from_tables(path, inside)
        found = inside if len(inside) == 1 and not (path.is_dir() or live) else _data_files(inside)
        if not found and not live:
            hint = f" {suggest('', list(map(str, inside)))}" if inside else ""
            raise InputError(f"{source} holds no file that is named like data. Name one.{hint}")
        tables = {table.resolve() for file in found for table in companions_of(file)}
        logs = [file for file in found if not tables or file.resolve() not in tables]
        files: dict[Path, File | None] = {}
        for file in sorted([*logs, *live], key=_natural_order):
            files |= _found(file) if file not in live and file.exists() else {file: live.get(file)}
        return files
    if file_at(path):
        return {path: None}
    _, packed = archive_of(path)
    matches = [file for file in packed if fnmatchcase(str(file), str(path))]
    matches += map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if files := _matched(sorted(matches, key=_natural_order), Lakes(path)):
        return files
    if matches:
        raise InputError(
            f"{source} matches no current file of its Delta Lake table. Name its folder."
        )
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
    inside = _apart_from_tables(folder, inside)[0] if inside else []
    return [f.relative_to(folder) for f in _data_files(set(inside) - set(_data_files(inside)))]


def files_in(source: str | os.PathLike[str]) -> list[File]:
    found = [file for path, live in _found(source).items() if (file := live or file_at(path))]
    if isinstance(source, Copy):
        found = [replace(each, name=source.named(each.name)) for each in found]
    # Spark leaves an empty file for a partition without rows.
    return [each for each in found if each.path.stat().st_size] or found[:1]


def partitions(file: File) -> dict[str, str | None]:
    """Folders named like date=2024-01-31 hold a column that their files leave out."""
    folders = PurePath(file.member or file.path).parent.parts
    found: dict[str, str | None] = {}
    for folder in itertools.takewhile(lambda part: "=" in part, reversed(folders)):
        name, _, value = map(unquote, folder.partition("="))
        found.setdefault(name, None if value == "__HIVE_DEFAULT_PARTITION__" else value)
    return found | dict(file.partitions)


def _apart_from_tables(folder: Path, inside: list[Path]) -> tuple[list[Path], dict[Path, File]]:
    """The files that are in no table, and the live files under `folder` of those that are."""
    lakes, top = Lakes(folder), absolute(folder)
    tables = {each: lakes.table_at(each) for each in sorted({folder, *(f.parent for f in inside)})}
    live = {}
    for table in {id(table): table for table in tables.values() if table}.values():
        for path, file in table.items():
            if path.is_relative_to(top):
                if file.member is None and not path.is_file():
                    raise InputError(
                        f"{path} is missing, but the log of its Delta Lake table lists it. "
                        "Copy the whole table again."
                    )
                named = folder / path.relative_to(top)
                live[named] = _as_named(file, named)
    plain = [file for file in inside if tables[file.parent] is None]
    if not live and not _data_files(plain) and any(t is not None for t in tables.values()):
        raise InputError(
            f"{folder} holds no current rows of its Delta Lake table. Name a file in it to read "
            "that file as it is."
        )
    return plain, live


def _matched(matches: list[Path], lakes: Lakes) -> dict[Path, File | None]:
    """The files of a glob's matches, less those that a table has dropped, and less its log."""
    files: dict[Path, File | None] = {}
    for match in matches:
        table, path = lakes.table_at(match.parent), absolute(match)
        if table is None:
            files |= _found(match)
        elif path in table:
            files[match] = _as_named(table[path], match)
        elif match.is_dir() and any(file.is_relative_to(path) for file in table):
            files |= _found(match)
    return files


def _as_named(file: File, path: Path) -> File:
    return replace(file, name=str(path))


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
