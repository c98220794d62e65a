"""Delta Lake, Iceberg and Hudi tables, whose folders also keep the files of earlier versions."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from reclick.data.io.files import File, archive_of, opened, seekable
from reclick.data.io.settings import ReadSettings
from reclick.errors import InputError

_LOG, _DELTA = "_delta_log", "Delta Lake"
# For each format, the folder that marks a table, and a pattern for a file in that folder.
MARKS = {
    _DELTA: (_LOG, r"\d{20}\..*"),
    "Iceberg": ("metadata", r"(v\d+|\d+-.+)(\.gz)?\.metadata\.json(\.gz)?"),
    "Hudi": (".hoodie", r".*"),
}
_EXPORT = "Export its current rows to a new folder of plain Parquet or CSV files, and name that."
# The first two are refused only where they are in use. The others change nothing for a reader.
_KNOWN_FEATURES = {"deletionVectors", "columnMapping", "timestampNtz", "vacuumProtocolCheck"}
_NEWEST_READER = 3
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet")
_FROM_CHECKPOINTS = [
    *("add.path", "add.partitionValues", "add.deletionVector"),
    *("metaData", "protocol"),
]

Action = Mapping[str, Any]


def absolute(path: Path) -> Path:
    """Links are not followed, since a table's log knows its files by their own names."""
    return Path(os.path.abspath(path))  # noqa: PTH100


class Lakes:
    """The tables around the files of one folder, archive or glob. Each log is read once."""

    def __init__(self, path: Path) -> None:
        self._archive, packed = archive_of(path)
        self._members = {absolute(file): name for file, name in packed.items()}
        self._packed: dict[Path, list[str]] = {}
        for file in self._members:
            self._packed.setdefault(file.parent, []).append(file.name)
        self._tables: dict[Path, dict[Path, File] | None] = {}

    def table_at(self, folder: Path) -> dict[Path, File] | None:
        """The live files of the table that `folder` is or lies in, by their absolute paths."""
        folder = absolute(folder)
        if folder not in self._tables:
            self._tables[folder] = self._find(folder)
        return self._tables[folder]

    def _find(self, folder: Path) -> dict[Path, File] | None:
        for format, (mark, pattern) in MARKS.items():
            if not any(re.fullmatch(pattern, name) for name in self._names(folder / mark)):
                continue
            if format != _DELTA:
                raise InputError(
                    f"{folder} is an Apache {format} table, which reclick does not read: its "
                    f"files also hold deleted and replaced rows. {_EXPORT}"
                )
            try:
                return self._replay(folder)
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise File(folder / _LOG, str(folder / _LOG)).unreadable(error) from error
        return None if folder == folder.parent else self.table_at(folder.parent)

    def _names(self, folder: Path) -> list[str]:
        try:
            return self._packed.get(folder) or [file.name for file in folder.iterdir()]
        except OSError as error:
            # Without its log, a table would pass for a folder of plain files.
            if folder.name == _LOG and os.path.isdir(folder):  # noqa: PTH112
                raise File(folder, str(folder)).unreadable(error) from error
            return []

    def _file(self, path: Path) -> File:
        member = self._members.get(path)
        return File(self._archive if member else path, str(path), member)

    def _replay(self, root: Path) -> dict[Path, File]:
        added: dict[str, Action] = {}
        newest: dict[str, Action] = {}
        for actions in self._commits(root):
            # A commit may remove a file and add it again, and its lines have no order.
            for action in actions:
                if action.get("remove"):
                    added.pop(unquote(action["remove"]["path"]), None)
            for action in actions:
                if action.get("add"):
                    added[unquote(action["add"]["path"])] = action["add"]
                newest |= {key: action[key] for key in ("metaData", "protocol") if action.get(key)}
        if feature := next(_unsupported(newest["protocol"], newest["metaData"], added), None):
            raise InputError(
                f"{root} is a Delta Lake table with {feature}, which reclick does not read. "
                + _EXPORT
            )
        fields = json.loads(newest["metaData"]["schemaString"])["fields"]
        columns = tuple(field["name"] for field in fields)
        live = {}
        for name, add in added.items():
            values = dict(add.get("partitionValues") or {})
            stated = tuple((column, value or None) for column, value in values.items())
            live[root / name] = replace(self._file(root / name), partitions=stated, columns=columns)
        return live

    def _commits(self, root: Path) -> Iterator[list[Action]]:
        """The actions of the newest whole checkpoint, and then those of each later commit."""
        names = self._names(root / _LOG)
        parts: dict[tuple[int, int], list[str]] = {}
        for found in filter(None, map(_CHECKPOINT.fullmatch, names)):
            parts.setdefault((int(found[1]), int(found[2] or 1)), []).append(found[0])
        start, count = max((k for k, files in parts.items() if len(files) == k[1]), default=(-1, 0))
        for name in parts.get((start, count), []):
            yield _checkpoint(self._file(root / _LOG / name))
        present = set(names)
        last = max(int(name[:20]) for name in names if re.match(r"\d{20}\.(json|checkpoint)", name))
        for version in range(start + 1, last + 1):
            if (name := f"{version:020}.json") not in present:
                raise InputError(
                    f"{root} is a Delta Lake table whose log has neither version {version} nor a "
                    f"later checkpoint of the classic kind (V2 checkpoints are not read). {_EXPORT}"
                )
            with opened(self._file(root / _LOG / name), ReadSettings()) as stream:
                yield [json.loads(line) for line in stream if line.strip()]


def _checkpoint(file: File) -> list[Action]:
    import pyarrow.parquet as pq  # Only these files need it, and it is slow to import.

    plain = seekable(file, ReadSettings())
    try:
        with pq.ParquetFile(os.fspath(plain)) as content:
            actions: list[Action] = content.read(_FROM_CHECKPOINTS).to_pylist()
    except (OSError, ValueError) as error:
        raise file.unreadable(error) from error
    return actions


def _unsupported(protocol: Action, metadata: Action, added: Mapping[str, Action]) -> Iterator[str]:
    if protocol["minReaderVersion"] > _NEWEST_READER:
        yield f"reader version {protocol['minReaderVersion']}"
    for feature in sorted(set(protocol.get("readerFeatures") or ()) - _KNOWN_FEATURES):
        yield f"the feature {feature}"
    if dict(metadata.get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none":
        yield "column mapping"
    for name, add in added.items():
        if add.get("deletionVector"):
            yield "deletion vectors"
        if re.match(r"/|[a-zA-Z][\w+.-]*:/", name) or ".." in PurePosixPath(name).parts:
            yield "files outside its folder, as in a shallow clone"
