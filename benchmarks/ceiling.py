"""The most rows a second that a machine's matrix products allow a network."""

from functools import partial
from itertools import pairwise

import numba
import numpy as np
import torch
from passes import DIM, seconds_of
from workloads import FIELDS, LONGEST_HISTORY

from reclick.embeddings.tables import aligned_zeros
from reclick.kernels.matmul import NO_FLOOR, multiply
from reclick.kernels.rows import from_row
from reclick.kernels.threads import run_all

_SIDE, _BLOCK, _BLOCKS, _TRIES = 2048, (96, 128, 64), 10_000, 20


def operations_a_second(device: str) -> float:
    """The best of twenty products, by the fastest of PyTorch's, NumPy's and reclick's own code."""
    if device != "cpu":
        return _of_squaring(torch.randn(4 * _SIDE, 4 * _SIDE, device=device, dtype=torch.bfloat16))
    matrices = torch.randn(_SIDE, _SIDE), np.ones((_SIDE, _SIDE), np.float32)
    return max(_of_small_products(), *map(_of_squaring, matrices))


def _of_squaring(matrix: torch.Tensor | np.ndarray) -> float:
    return 2 * len(matrix) ** 3 / min(seconds_of(lambda: matrix @ matrix) for _ in range(_TRIES))


def _of_small_products() -> float:
    """A library may leave half of a CPU unused, and reclick would then pass its own ceiling."""
    (rows, depth, columns), threads = _BLOCK, torch.get_num_threads()
    shapes = (rows, columns), (rows, depth), (depth, columns)
    tasks = [partial(_repeat, *(aligned_zeros(*each) for each in shapes)) for _ in range(threads)]
    for task in tasks:
        task.args[1][:] = task.args[2][:] = 1
    least = min(seconds_of(partial(run_all, tasks, threads)) for _ in range(_TRIES))
    assert (tasks[0].args[0] == depth).all()
    return 2 * rows * depth * columns * _BLOCKS * threads / least


@numba.njit(nogil=True)
def _repeat(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    strided = (*from_row(left, 0), left.strides[1])
    for _ in range(_BLOCKS):
        multiply(from_row(out, 0), (0, 0), strided, from_row(right, 0), _BLOCK, NO_FLOOR)


def operations_a_row(network: str) -> float:
    """Those of the linear layers as the papers write them: a forward product, and two backward.

    The MLP also has the inputs that reclick's defaults give it: two more views of each history.
    """
    tokens, width = (1 + LONGEST_HISTORY) / 2, 2 * DIM
    attention, head = _weights(4 * width, 80, 40, 1), _weights(17 * DIM, 200, 80, 1)
    recurrences = 12 * width**2
    return (
        6
        * {
            "dnn": _weights(15 * DIM, 200, 80, 1),
            "din": head + tokens * attention,
            "dien": head + tokens * (attention + recurrences),
            "deepfm": _weights(FIELDS * DIM, 400, 400, 400, 1),
        }[network]
    )


def _weights(*widths: int) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))
