"""One table of a bank: where its numbers live, and how they are drawn."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick import arrays
from reclick.embeddings.settings import EmbeddingSettings
from reclick.errors import InputError
from reclick.kernels import gpu
from reclick.kernels.updates import draw_uniform

_NUMBERS_A_BLOCK = 1 << 22
_CACHE_LINE = 64


@dataclass
class Table:
    vocabulary: str
    weights: Tensor
    state: Tensor
    """The optimiser's numbers for each row. All zero until the row has had a gradient."""
    touched: Tensor | None = None
    """(rows, 1): the bank's clock at each row's last decay. None until a regulariser needs it."""

    def blocks(self) -> Iterator[slice]:
        """Sweeps go block by block, so that a mapped table needs no temporary of its size."""
        rows, width = self.weights.shape
        size = max(_NUMBERS_A_BLOCK // width, 1)
        return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def aligned_zeros(rows: int, width: int) -> NDArray[np.float32]:
    """A row of 16 then fills one cache line. NumPy asks for huge pages, which PyTorch does not."""
    spare = np.zeros(rows * width + _CACHE_LINE // 4, np.float32)
    first = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[first : first + rows * width].reshape(rows, width)


def zeros(rows: int, width: int, mapped: bool, device: torch.device) -> Tensor:
    if not mapped and device.type != "cpu":
        return torch.zeros(rows, width, device=device)
    if not mapped:
        return torch.from_numpy(aligned_zeros(rows, width))
    if device.type != "cpu":
        raise InputError("embeddings.mapped is for the CPU. Drop it, or use --device cpu.")
    return torch.from_numpy(arrays.zeros(rows * width, np.float32).reshape(rows, width))


def fresh_rows(
    count: int, table: Table, settings: EmbeddingSettings, random: np.random.Generator
) -> Tensor:
    shape, scale = (count, table.weights.shape[1]), settings.init_scale
    if settings.init == "ones":
        return table.weights.new_ones(shape)
    if settings.init == "normal":
        values = random.standard_normal(shape, np.float32)
        values *= scale
    else:
        bound = math.sqrt(6 / sum(table.weights.shape)) if settings.init == "glorot" else scale
        first, second = random.integers(2**32, size=2)
        if gpu.runs_on(table.weights.device):
            from reclick.kernels.gpu.draws import uniform

            return uniform(table.weights.new_empty(shape), (first, second), 2.0 * bound)
        values = np.empty(shape, np.float32)
        draw_uniform(values.reshape(-1), (first, second), 2.0 * bound)
    return torch.from_numpy(values).to(table.weights.device)


def noise_by_counts(
    counts: NDArray[np.float32], table: Table, epsilon: float, random: np.random.Generator
) -> Tensor:
    """Rows of density exp(-count * epsilon * length / 2): any direction, and a Gamma length."""
    width = table.weights.shape[1]
    rows = random.standard_normal((len(counts), width))
    lengths = random.gamma(width, 2 / (counts * epsilon))
    rows *= (lengths / np.linalg.norm(rows, axis=1))[:, None]
    return torch.from_numpy(rows).to(table.weights)
