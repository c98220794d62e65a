"""A sharded bank on the disk, through torch.distributed.checkpoint.

Each rank writes its own rows, and later reads those that it then holds, from however many files.
The files are safetensors, since the default format is a pickle.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from warnings import catch_warnings

import torch
from torch import Tensor
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint import metadata, planner
from torch.distributed.checkpoint.filesystem import FileSystem
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

from reclick import arrays
from reclick.embeddings import Bank
from reclick.files import digest
from reclick.model.storage import Scratch, Shards, StoredFile, reading, writing
from reclick.ranks import Ranks
from reclick.ranks.group import Group


class _Piece(NamedTuple):
    """This rank's part of a tensor."""

    values: Tensor
    offsets: torch.Size
    whole: torch.Size

    @classmethod
    def all_of(cls, values: Tensor) -> "_Piece":
        return cls(values, torch.Size([0] * values.dim()), values.shape)

    @property
    def chunk(self) -> metadata.ChunkStorageMetadata:
        return metadata.ChunkStorageMetadata(self.offsets, self.values.shape)


def write_shards(bank: Bank, parent: Path | None, ranks: Ranks) -> Shards:
    """The files belong to rank 0, and go when it no longer refers to them."""
    assert isinstance(ranks, Group)
    scratch = Scratch(parent)
    folder = ranks.by_first(scratch.folder)
    pieces = {n: p for n, p in _pieces(bank).items() if p.values.dim() or ranks.is_first}
    place, writer = parent or folder.parent, _Writer(folder)
    with writing(place), _plain_errors():
        dcp.save(  # type: ignore[attr-defined]
            {name: piece.values for name, piece in pieces.items()},
            storage_writer=writer,
            planner=_Saving(pieces),
            process_group=ranks.channel(torch.device("cpu")),
        )

    def written() -> dict[Path, str]:
        with writing(place):
            return {path: digest(path) for path in writer.paths}

    # Each rank names its own files, since a shared folder's listing may lag behind other machines.
    checksums = {path: checksum for own in ranks.each(written) for path, checksum in own.items()}
    owner = scratch if ranks.is_first else None
    return Shards([StoredFile(path, checksums[path], owner) for path in sorted(checksums)])


def read_shards(bank: Bank, stored: StoredFile, ranks: Ranks) -> None:
    """`stored` may be one ordinary file. Its tables may be shorter than the bank's."""

    def read() -> None:
        with reading(stored.path), _plain_errors():
            reader = _reader(stored.files)
            counters = {name: t for name, t in bank.state_dict().items() if not t.dim()}
            _load({name: _Piece.all_of(t) for name, t in counters.items()}, reader)
            bank.load_counters(counters)
            bank.track(reader.read_metadata().state_dict_metadata.keys())
            _load(_pieces(bank), reader)

    ranks.each(lambda: [file.checked() for file in stored.files[ranks.rank :: ranks.count]])
    ranks.each(read)


def merged(stored: Shards, scratch: Scratch) -> StoredFile:
    """The bank as one ordinary file. It passes through mapped files, so it need not fit memory."""
    for file in stored.files:
        file.checked()
    with reading(stored.path), _plain_errors():
        reader = _reader(stored.files)
        described = reader.read_metadata().state_dict_metadata
        tensors = {name: _on_disk(each) for name, each in described.items()}
        _load({name: _Piece.all_of(values) for name, values in tensors.items()}, reader)
    return scratch.write(tensors)


def _on_disk(described: Any) -> Tensor:
    kind = torch.empty(0, dtype=described.properties.dtype).numpy().dtype
    return torch.from_numpy(arrays.zeros(described.size.numel(), kind)).view(described.size)


def _pieces(bank: Bank) -> dict[str, _Piece]:
    pieces = {}
    for name, values in bank.state_dict().items():
        if not values.dim():
            pieces[name] = _Piece.all_of(values)
        elif len(values):
            first, whole = bank.place_of(bank.tables[name.partition("/")[2]])
            size = torch.Size([len(whole.weights), values.shape[1]])
            pieces[name] = _Piece(values, torch.Size([first, 0]), size)
    return pieces


def _reader(files: Sequence[StoredFile]) -> Any:
    reader = dcp.HuggingFaceStorageReader(str(files[0].path.parent))  # type: ignore[attr-defined]
    reader.fs = _Only([str(file.path) for file in files])
    tensors: dict[str, Any] = reader.read_metadata().state_dict_metadata
    for name, described in tensors.items():
        # The reader would leave the rows of an absent shard as they are, and say nothing.
        if sum(chunk.sizes.numel() for chunk in described.chunks) < described.size.numel():
            raise ValueError(f"its shards do not cover {name}")
    return reader


def _load(pieces: Mapping[str, _Piece], reader: Any) -> None:
    tensors = {name: piece.values for name, piece in pieces.items()}
    with catch_warnings(action="ignore", category=UserWarning):  # It warns of `no_dist`.
        dcp.load(tensors, storage_reader=reader, planner=_Loading(pieces), no_dist=True)  # type: ignore[attr-defined]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except dcp.CheckpointException as error:  # type: ignore[attr-defined]
        raise OSError(str(next(iter(error.failures.values()))[0])) from error


class _Only(FileSystem):
    """Hides the other files of a folder: the reader would take them all for one checkpoint."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = list(paths)

    def ls(self, path: object) -> list[str]:
        return self._paths


class _Writer(dcp.HuggingFaceStorageWriter):  # type: ignore[name-defined, misc]
    """Remembers the files that this rank has written."""

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder), save_distributed=True)
        self._folder = folder
        self.paths: set[Path] = set()

    def write_data(self, *arguments: Any, **keywords: Any) -> Any:
        results = super().write_data(*arguments, **keywords)
        self.paths |= {self._folder / each.storage_data.relative_path for each in results.wait()}
        return results


class _Saving(dcp.DefaultSavePlanner):  # type: ignore[name-defined, misc]
    """The default would take plain tensors for copies, and keep one rank's alone."""

    def __init__(self, pieces: Mapping[str, _Piece]) -> None:
        super().__init__(flatten_state_dict=False)
        self._pieces = pieces

    def create_local_plan(self) -> planner.SavePlan:
        return planner.SavePlan([self._item(*each) for each in self._pieces.items()])

    def lookup_object(self, index: metadata.MetadataIndex) -> Tensor:
        return self._pieces[index.fqn].values.contiguous()

    @staticmethod
    def _item(name: str, piece: _Piece) -> planner.WriteItem:
        properties = metadata.TensorProperties(piece.values.dtype)
        return planner.WriteItem(
            metadata.MetadataIndex(name, piece.offsets),
            planner.WriteItemType.SHARD,
            tensor_data=planner.TensorWriteData(piece.chunk, properties, piece.whole),
        )


class _Loading(dcp.DefaultLoadPlanner):  # type: ignore[name-defined, misc]
    def __init__(self, pieces: Mapping[str, _Piece]) -> None:
        super().__init__(flatten_state_dict=False)
        self._pieces = pieces

    def create_local_plan(self) -> planner.LoadPlan:
        items = []
        for name, piece in self._pieces.items():
            stored = self.metadata.state_dict_metadata[name]
            if stored.size[1:] != piece.whole[1:] or stored.size[:1] > piece.whole[:1]:
                raise ValueError(f"{name} does not fit the model")
            items += create_read_items_for_chunk_list(name, stored, [piece.chunk])
        return planner.LoadPlan(items)

    def lookup_tensor(self, index: metadata.MetadataIndex) -> Tensor:
        return self._pieces[index.fqn].values
