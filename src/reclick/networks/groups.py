"""A history as groups of equal IDs."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.embeddings.transfer import all_to_device


class Groups:
    """The distinct IDs of each row's history. The host finds them, as they decide the shapes."""

    newest: Tensor
    """(groups,): the place among the tokens of each one's latest event."""
    counts: Tensor
    """(groups,)"""
    present: Tensor
    """(rows, most groups): where `spread` puts a group. At least one place wide."""
    sizes: NDArray[np.int64]
    """(rows,), on the host: how many groups each has."""

    def __init__(
        self, ids: NDArray[np.int32], lengths: NDArray[np.int64], device: torch.device
    ) -> None:
        owner = np.repeat(np.arange(len(lengths)), lengths)
        _, from_end, counts = np.unique(
            (owner << 32 | ids)[::-1], return_index=True, return_counts=True
        )
        newest = len(ids) - 1 - from_end
        self.sizes = np.bincount(owner[newest], minlength=len(lengths))
        present = np.arange(self.sizes.max(initial=1)) < self.sizes[:, None]
        self.newest, self.counts, self.present, self._places = all_to_device(
            [newest, counts, present, np.flatnonzero(present)], device
        )

    def spread(self, values: Tensor) -> Tensor:
        """(groups, width) -> (rows, most groups, width), zero where `present` is false."""
        width = values.shape[1]
        flat = values.new_zeros(self.present.numel(), width)
        return flat.index_copy(0, self._places, values).view(*self.present.shape, width)
