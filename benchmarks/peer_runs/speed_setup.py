"""What every peer is given for a timed run, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

DIM = 16
HIDDEN, ATTENTION, DEEPFM_HIDDEN = [200, 80], [80, 40], [400, 400, 400]
CANDIDATE = ("item", "category")

Columns = dict[str, Tensor]


@dataclass(frozen=True)
class Data:
    columns: Columns
    """`label`, a column for each table, and in workload H the padded histories and `lengths`."""
    tables: dict[str, int]
    """How many rows each table has. Row 0 is padding."""

    @classmethod
    def read(cls, path: Path, device: torch.device) -> "Data":
        with np.load(path) as file:
            arrays = {"label": file["labels"].reshape(-1).astype(np.float32)}
            if "fields" in file:
                sizes = {f"field{at}": size for at, size in enumerate(file["sizes"])}
                arrays |= zip(sizes, np.ascontiguousarray(file["fields"].T), strict=True)
            else:
                sizes = {name: file[f"sizes_{name}"] for name in ("user", *CANDIDATE)}
                names = (*sizes, *(f"{name}_history" for name in CANDIDATE), "lengths")
                arrays |= {name: file[name] for name in names}
        columns = {name: torch.from_numpy(each).to(device) for name, each in arrays.items()}
        return cls(columns, {name: int(size) + 1 for name, size in sizes.items()})

    def batches(self, size: int) -> list[Columns]:
        return [
            {name: column[start : start + size] for name, column in self.columns.items()}
            for start in range(0, len(self.columns["label"]) - size + 1, size)
        ]


class Peer(NamedTuple):
    prepare: Callable[[Columns], Any]
    """Gives a batch in the peer's own form. This is outside the clock."""
    train: Callable[[Iterable[Any]], object]
    note: str


class UnsupportedError(Exception):
    """The peer has no such network."""
