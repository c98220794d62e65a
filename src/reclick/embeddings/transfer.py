"""Sending arrays to a device without making the host wait for it.

A copy from ordinary memory waits for all the work that a GPU has been given. One from pinned memory
joins the queue, so the host goes on to the next batch while the GPU works.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.data import Batch

_ALIGNMENT = 16
_SENT: ContextVar[Mapping[int, Tensor]] = ContextVar("sent")


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """On the CPU the tensor shares the array's memory."""
    sent = _SENT.get({}).get(id(array))
    return all_to_device([array], device)[0] if sent is None else sent


def all_to_device(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[Tensor]:
    if is_host(device):
        return [torch.from_numpy(array) for array in arrays]
    return _in_one_copy(arrays, device)


def sent_whole(batch: Batch, device: torch.device) -> AbstractContextManager[None]:
    """Send all of a batch in one copy. Inside, `to_device` finds its arrays already there."""
    arrays: list[NDArray[Any]] = []
    if not is_host(device):
        arrays += [batch.dense, batch.labels, batch.weights, *(batch.users or ())]
        arrays += [] if batch.corrections is None else [batch.corrections]
        arrays += [array for ids in batch.ids.values() for array in ids if array is not None]
    return already_sent(dict(zip(map(id, arrays), all_to_device(arrays, device), strict=True)))


@contextmanager
def already_sent(tensors: Mapping[int, Tensor]) -> Iterator[None]:
    """Inside, `to_device` gives these for the arrays with those `id`s."""
    token = _SENT.set(tensors)
    try:
        yield
    finally:
        _SENT.reset(token)


def is_host(device: torch.device) -> bool:
    return device.type == "cpu"


def pinned_bytes(size: int, device: torch.device) -> Tensor:
    """PyTorch keeps pinned blocks for reuse, and lends none again until its copy has ended."""
    return torch.empty(size, dtype=torch.uint8, pin_memory=device.type == "cuda")


def _in_one_copy(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[Tensor]:
    *starts, size = accumulate((a.nbytes + -a.nbytes % _ALIGNMENT for a in arrays), initial=0)
    packed = pinned_bytes(max(size, 1), device)
    places = [slice(start, start + a.nbytes) for start, a in zip(starts, arrays, strict=True)]
    kinds = []
    for place, array in zip(places, arrays, strict=True):
        target = packed.numpy()[place].view(array.dtype).reshape(array.shape)
        np.copyto(target, array)
        kinds.append(torch.from_numpy(target).dtype)
    sent = packed.to(device, non_blocking=True)
    return [
        sent[place].view(kind).view(array.shape)
        for place, kind, array in zip(places, kinds, arrays, strict=True)
    ]
