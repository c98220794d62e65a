"""A study's folder: its result, its report, and each finished run, so that it can resume."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from reclick.errors import InputError, first_line
from reclick.files import replacing
from reclick.settings import StrPath

RESULT, REPORT, CONFIG = "study.json", "report.html", "best.toml"
RUNS = "cells"


@dataclass(frozen=True)
class StudyFolder:
    path: Path | None
    """None keeps everything in memory."""
    _kept: dict[str, Any] = field(default_factory=dict)

    def recall(self, key: str) -> Any:
        """What was kept under `key`. A damaged file counts as none, so its run is repeated."""
        if self.path is None:
            return self._kept.get(key)
        try:
            return json.loads((self.path / RUNS / f"{key}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def keep(self, key: str, content: Any) -> None:
        if self.path is None:
            self._kept[key] = content
        else:
            self.write(f"{RUNS}/{key}.json", json.dumps(content))

    def write(self, name: str, text: str) -> None:
        if self.path is not None:
            write_text(self.path / name, text)


@contextmanager
def opened(out: StrPath | None) -> Iterator[StudyFolder]:
    """Be the one writer of `out`. Nothing is overwritten that a study did not write."""
    if out is None:
        yield StudyFolder(None)
        return
    path = Path(out).expanduser()
    if (path / "CURRENT").exists():
        raise InputError(f"{path} holds a model. Give the study a folder of its own.")
    if not (path / RUNS).is_dir():
        for name in (RESULT, REPORT, CONFIG):
            if (path / name).exists():
                raise InputError(f"{path} is no study, but has a {name}. Choose another --out.")
    is_new, lock = not path.exists(), FileLock(path / RUNS / ".lock")
    try:
        (path / RUNS).mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another study is running in {path}. Wait for it, or stop it.") from None
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        yield StudyFolder(path)
    finally:
        lock.release()
        if is_new and {each.name for each in path.rglob("*")} <= {RUNS, ".lock"}:
            (path / RUNS / ".lock").unlink(missing_ok=True)
            (path / RUNS).rmdir()
            path.rmdir()


def write_text(path: Path, text: str) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path} cannot be written ({first_line(error)}). Choose another --out.")
