"""The JSON Lines file that --log writes."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from reclick.errors import InputError, first_line
from reclick.ranks import is_quiet
from reclick.training.progress import Callback


def log_to(path: Path | None) -> Callback | None:
    """A callback that adds a line for each pass. A file that cannot be written is refused now."""
    if path is None or is_quiet():
        return None
    if path.suffix not in (".jsonl", ".ndjson", ".log"):
        raise InputError(f"--log adds JSON Lines to its file. End the name {path} in .jsonl.")
    _append(path.expanduser())
    return partial(_append, path.expanduser())


def _append(path: Path, *records: dict[str, Any]) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({first_line(error)}). Choose another --log."
        ) from error
