"""What `train` and `update` share: the folder for checkpoints, and warnings."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from reclick.errors import InputError, ReclickWarning
from reclick.model.folder import locked
from reclick.ranks import is_quiet, together
from reclick.settings import StrPath


@contextmanager
def checkpoint_folder(path: StrPath | None, resume: bool = False) -> Iterator[Path | None]:
    """Join the other ranks, if torchrun has started any. Rank 0 holds the folder's lock for all."""
    if resume and path is None:
        raise InputError("resume=True needs checkpoints=FOLDER, as the run to resume had it.")
    folder = None if path is None else Path(path).expanduser()
    with together() as ranks, ExitStack() as held:
        if folder is not None:
            ranks.by_first(lambda: held.enter_context(locked(folder)))
        yield folder


def warn(messages: Iterable[str], stacklevel: int = 3) -> None:
    for message in () if is_quiet() else messages:
        warnings.warn(message, ReclickWarning, stacklevel=stacklevel)
