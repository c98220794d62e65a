"""Drawing a table's fresh rows where they are used."""

from typing import Any

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from reclick.kernels.gpu import OPTIONS, launching_on

_TILE = 1024


def uniform(out: Tensor, keys: tuple[int, int], scale: float) -> Tensor:
    """Fill `out` with the very numbers of the CPU's `draw_uniform`."""
    signed, count = np.array(keys).astype(np.int32).tolist(), out.numel()
    with launching_on(out.device):
        _draw[(-(-count // _TILE),)](out, count, *signed, scale / 2**32, tile=_TILE, **OPTIONS)
    return out


@triton.jit(do_not_specialize=["count", "first", "second"])
def _draw(
    out: tl.tensor,
    count: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    factor: tl.tensor,
    tile: tl.constexpr,
) -> None:
    places = tl.program_id(0) * tile + tl.arange(0, tile)
    bits = _mix(_mix((places + first).to(tl.uint32)) ^ second.to(tl.uint32))
    tl.store(out + places, bits.to(tl.int32).to(tl.float32) * factor, places < count)


@triton.jit
def _mix(bits: tl.tensor) -> Any:
    bits = (bits ^ (bits >> 16)) * tl.full((), 0x85EBCA6B, tl.uint32)
    bits = (bits ^ (bits >> 13)) * tl.full((), 0xC2B2AE35, tl.uint32)
    return bits ^ (bits >> 16)
