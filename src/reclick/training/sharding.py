"""Spreading a job over the ranks of torchrun, and making its model an ordinary one again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from reclick import extras
from reclick.errors import InputError
from reclick.model.parts import Parts
from reclick.model.shards import merged
from reclick.model.shelf import Shelf
from reclick.model.storage import Scratch, Shards, StoredFile
from reclick.ranks import ALONE, Ranks
from reclick.ranks.group import Group

_CANNOT: dict[str, tuple[Any, str, str]] = {
    "embeddings.optimizer": ("adam", "FBGEMM has no fused Adam for CPUs", "adagrad"),
    "embeddings.engine": ("torch", "TorchRec is the engine", "auto"),
    "embeddings.mapped": (True, "the shards lie in memory", "false"),
}


def check_settings(settings: Mapping[str, Any], is_update: bool = False) -> None:
    """`settings` go by their full names."""
    extras.require("distributed", by="Training under torchrun")
    refused = [
        (name, why, instead)
        for name, (value, why, instead) in _CANNOT.items()
        if settings[name] == value
    ]
    if settings["embeddings.batch_l2"]:
        refused.append(("embeddings.batch_l2", "the fused optimiser has no such term", "0"))
    if settings["device"].startswith("cuda:"):
        refused.append(("device", "each rank takes its own GPU", "cuda"))
    for name, why, instead in refused:
        advice = f"Add --set {name}={instead}, or run without torchrun."
        if is_update and name in ("embeddings.optimizer", "embeddings.engine"):
            advice = "This model was trained with it, so update it without torchrun."
        elif settings["preset"] and name == "embeddings.optimizer":
            advice = f"--preset {settings['preset']} asks for it. {advice}"
        value = str(settings[name]).lower()
        raise InputError(f"{name}={value} cannot run under torchrun: {why}. {advice}")


@contextmanager
def spread(parts: Parts, identity: Mapping[str, Any], ranks: Ranks) -> Iterator[None]:
    """Inside, the banks of `parts` are sharded. `identity` is all that the result depends on."""
    assert isinstance(ranks, Group)
    _check_alike(ranks.each(lambda: identity))
    _check_shared(parts.shelf.scratch, ranks)
    if parts.device.type == "cuda":
        ranks.each(ranks.take_gpu)
        parts.networks = [network.to(parts.device) for network in parts.networks]
        parts.moments = [{n: t.to(parts.device) for n, t in m.items()} for m in parts.moments]
    ranks.copy_from_first(parts.dense_tensors().values())
    scratch = parts.shelf.scratch
    parts.shelf = Shelf(ranks.by_first(parts.shelf.release), scratch, ranks)
    yield
    files = [file and _whole(file, scratch, ranks) for file in parts.shelf.release()]
    parts.shelf = Shelf(files, scratch, ALONE)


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
