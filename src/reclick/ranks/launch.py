"""Finding out that torchrun started this process, and joining the others."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from reclick.ranks.base import ALONE, Ranks

if TYPE_CHECKING:
    from reclick.ranks.group import Group

_group: "Group | None" = None


def is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_quiet() -> bool:
    """Only rank 0 prints, unless the others have lost contact with it."""
    is_cut_off = _group is not None and _group.is_broken
    return is_launched() and os.environ.get("RANK", "0") != "0" and not is_cut_off


def joined() -> Ranks:
    """The ranks that this process has worked with, if any."""
    return _group or ALONE


def current() -> Ranks:
    """The ranks that this process is working with now, inside `together`."""
    return _group if _group is not None and _group.is_at_work else ALONE


@contextmanager
def together() -> Iterator[Ranks]:
    """Work that all ranks enter. If one of them fails or dies inside, all of them stop."""
    global _group
    if not is_launched() or current().is_job:
        yield current()
        return
    from reclick.ranks.group import Group

    _group = _group or Group()
    with _group.at_work():
        yield _group
