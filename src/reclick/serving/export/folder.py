"""Filling an export's folder with all of its files or none."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from reclick.errors import InputError, first_line
from reclick.files import flush, move
from reclick.serving.export.manifest import MANIFEST, own_files

_DRAFT = ".export-draft-"


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Give a folder to fill. If the block succeeds, its files replace an earlier export in `out`.

    `out` itself stays, since it may be a mounted volume or the working directory.
    """
    is_new, scratch = False, out / f"{_DRAFT}{uuid.uuid4().hex}"
    try:
        is_new = not out.exists()
        _earlier_files(out)
        for abandoned in out.glob(f"{_DRAFT}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        for name in ("new", "old"):
            (scratch / name).mkdir(parents=True)
        yield scratch / "new"
        _swap(out, scratch / "new", scratch / "old")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{out} cannot be written to ({first_line(error)}). Nothing in it has changed. "
            "Free some space, or choose another --out."
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                out.rmdir()


def _earlier_files(out: Path) -> list[Path]:
    if not out.exists():
        return []
    if not out.is_dir():
        raise InputError(f"{out} is a file, and an export is a folder. Choose another --out.")
    found = [path for path in out.iterdir() if not path.name.startswith(".")]
    if foreign := {path.name for path in found} - own_files(out):
        raise InputError(
            f"{out} holds {min(foreign)}, which is no part of an export. Choose a new or empty "
            "folder."
        )
    return found


def _swap(out: Path, new: Path, old: Path) -> None:
    """The manifest leaves first and comes last, so that no reader takes a mix for an export."""
    leaving = sorted(_earlier_files(out), key=lambda path: path.name != MANIFEST)
    coming = sorted(new.iterdir(), key=lambda path: path.name == MANIFEST)
    for path in coming:
        flush(path)
    moves = [(path, old / path.name) for path in leaving] + [(p, out / p.name) for p in coming]
    done = []
    try:
        for source, target in moves:
            move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            move(target, source)
        raise
    flush(out)
