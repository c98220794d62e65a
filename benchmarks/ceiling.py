"""The most rows a second that a machine's matrix products allow a network."""

from itertools import pairwise

import numpy as np
import torch
from passes import DIM, seconds_of
from workloads import FIELDS, LONGEST_HISTORY

_SIDE = 2048


def operations_a_second(device: str) -> float:
    """The best of twenty large products, by the faster of PyTorch's and NumPy's libraries."""
    if device == "cpu":
        matrices = [torch.randn(_SIDE, _SIDE), np.ones((_SIDE, _SIDE), np.float32)]
    else:
        matrices = [torch.randn(4 * _SIDE, 4 * _SIDE, device=device, dtype=torch.bfloat16)]
    return max(
        2 * len(each) ** 3 / seconds_of(lambda each=each: each @ each)
        for each in matrices
        for _ in range(20)
    )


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
