"""Spreading a job over the ranks of torchrun, and making its model an ordinary one again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from reclick.errors import InputError
from reclick.model.banks import BankStore
from reclick.model.shards import merged
from reclick.model.state import TrainingState
from reclick.model.storage import Scratch, Shards, StoredFile
from reclick.ranks import ALONE, Ranks
from reclick.ranks.group import Group


@contextmanager
def sharded(state: TrainingState, identity: Mapping[str, Any], ranks: Ranks) -> Iterator[None]:
    """Inside, the banks of `state` are sharded. `identity` is all that the result depends on."""
    assert isinstance(ranks, Group)
    _check_alike(ranks.each(lambda: identity))
    _check_shared(state.banks.scratch, ranks)
    if state.device.type == "cuda":
        # A model may have been loaded onto another GPU, before this rank took its own.
        state.networks = [network.to(state.device) for network in state.networks]
        state.moments = [{n: t.to(state.device) for n, t in m.items()} for m in state.moments]
    ranks.copy_from_first(state.dense_tensors().values())
    scratch = state.banks.scratch
    state.banks = BankStore(ranks.by_first(state.banks.release), scratch, ranks)
    yield
    files = [file and _whole(file, scratch, ranks) for file in state.banks.release()]
    state.banks = BankStore(files, scratch, ALONE)


def _whole(stored: StoredFile, scratch: Scratch, ranks: Ranks) -> StoredFile:
    """Rank 0 merges the shards. The others get a name for that file that outlives rank 0's."""

    def merge() -> tuple[StoredFile, bool]:
        file = merged(stored, scratch) if isinstance(stored, Shards) else stored
        return file, file.scratch is not None

    file, is_scratch = ranks.by_first(merge)
    return ranks.each(lambda: scratch.link(file) if is_scratch and ranks.rank else file)[ranks.rank]


def _check_alike(identities: list[Mapping[str, Any]]) -> None:
    first = identities[0]
    for rank, identity in enumerate(identities):
        for key in (key for key in {**first, **identity} if first.get(key) != identity.get(key)):
            raise InputError(
                f"Rank {rank} differs from rank 0 in its {key}. Give every rank the same command "
                "and all of the data: reclick shares out the rows itself."
            )


def _check_shared(scratch: Scratch, ranks: Ranks) -> None:
    folder = ranks.by_first(scratch.folder)
    if not all(seen := ranks.each(folder.is_dir)):
        raise InputError(
            f"Rank {seen.index(False)} does not see the files of rank 0 in {folder.parent}. Put "
            "the model folder (in Python, `checkpoints`) where all machines share it, by one path."
        )
