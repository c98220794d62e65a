"""The files of an export, and the content of export.json."""

import json
from pathlib import Path
from typing import Any, Literal

from reclick.config import Config
from reclick.data import StoredPipeline, migrated
from reclick.errors import InputError, first_line
from reclick.files import digest

FORMAT_VERSION = 3
MANIFEST = "export.json"
GRAPH = "model.onnx"
WEIGHTS = "model.onnx.data"
REQUIREMENTS = "requirements.txt"
OUTPUT = "score"

Kind = Literal["ids", "lengths", "ages", "dense"]
Precision = Literal["float32", "float16", "int8"]


class GraphInput(Config):
    name: str
    kind: Kind
    column: str | None
    """None for `dense`, which has all the scaled columns side by side."""


class Manifest(Config):
    format_version: int
    reclick_version: str
    network: str
    score_kind: Literal["probability", "ranking", "value"]
    tables: Precision
    inputs: tuple[GraphInput, ...]
    pipeline: StoredPipeline
    checksums: dict[str, str]
    """The SHA-256 of every other file."""


def read_manifest(folder: Path) -> Manifest:
    """Also checks every file that it lists."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(
            f"{folder} is no reclick export: it has no {MANIFEST}. Give the folder that "
            "`reclick export --out` wrote."
        )
    try:
        content = _content(path)
        if content["format_version"] <= FORMAT_VERSION:
            pipeline = migrated(content["pipeline"], content["format_version"])
            manifest = Manifest.model_validate(content | {"pipeline": pipeline})
            for name, checksum in manifest.checksums.items():
                if digest(path := folder / name) != checksum:
                    raise ValueError("its checksum is wrong")
            return manifest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing or damaged ({first_line(error)}). Copy the whole folder again, "
            "or export the model again."
        ) from error
    raise InputError(
        f"{path} has format version {content['format_version']}, and this reclick reads up to "
        f"{FORMAT_VERSION}. Upgrade reclick."
    )


def own_files(folder: Path) -> set[str]:
    """The names of the files that an earlier export has written to `folder`."""
    try:
        return {MANIFEST, *_content(folder / MANIFEST)["checksums"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _content(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
