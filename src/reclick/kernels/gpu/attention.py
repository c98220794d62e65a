"""The two ragged ends of DIN's attention, with a program for each row. PyTorch runs the MLP.

Row r has the tokens from `offsets[r]` to `offsets[r + 1]`. Those after the last row's are padding.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from reclick.kernels.gpu import OPTIONS, launching_on

_NUMBERS_A_TILE = 2048


def compared(query: Tensor, tokens: Tensor, offsets: Tensor, kind: torch.dtype) -> Tensor:
    """(tokens, 4 * width): [q; e; q - e; q·e] for each token e and its row's query q."""
    result: Tensor = _Compared.apply(query.contiguous(), tokens.contiguous(), offsets, kind)
    return result


def weighted_sum(scores: Tensor, tokens: Tensor, offsets: Tensor, softmax: bool) -> Tensor:
    """(rows, width): each row's tokens, weighted by their scores or by the softmax of those."""
    result: Tensor = _WeightedSum.apply(scores.contiguous(), tokens.contiguous(), offsets, softmax)
    return result


class _Compared(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, query: Tensor, tokens: Tensor, offsets: Tensor, kind: torch.dtype
    ) -> Tensor:
        ctx.save_for_backward(query, tokens, offsets)
        out = tokens.new_empty(len(tokens), 4 * tokens.shape[1], dtype=kind)
        _launch(_compare, offsets, tokens, query, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        query, tokens, offsets = ctx.saved_tensors
        results = torch.empty_like(query), torch.empty_like(tokens)
        _launch(_compare_backward, offsets, tokens, query, slopes.contiguous(), *results)
        return *results, None, None


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, tokens: Tensor, offsets: Tensor, softmax: bool) -> Tensor:
        out = tokens.new_empty(len(offsets) - 1, tokens.shape[1])
        logs = tokens.new_empty(len(out))
        _launch(_weigh, offsets, tokens, scores, out, logs, softmax=softmax)
        ctx.save_for_backward(scores, tokens, offsets, out, logs)
        ctx.softmax = softmax
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        scores, tokens, offsets, out, logs = ctx.saved_tensors
        given = scores, out, logs, slopes.contiguous()
        results = torch.empty_like(scores), torch.empty_like(tokens)
        _launch(_weigh_backward, offsets, tokens, *given, *results, softmax=ctx.softmax)
        return *results, None, None


def _launch(kernel: Any, offsets: Tensor, tokens: Tensor, *tensors: Tensor, **how: bool) -> None:
    count, width = tokens.shape
    lanes = triton.next_power_of_2(width)
    shape = {"width": width, "lanes": lanes, "tile": max(_NUMBERS_A_TILE // lanes, 1)}
    with launching_on(tokens.device):
        kernel[(len(offsets) - 1,)](offsets, count, tokens, *tensors, **shape, **how, **OPTIONS)


@triton.jit(do_not_specialize=["count"])
def _compare(
    offsets: tl.tensor, count: tl.tensor, tokens: tl.tensor, queries: tl.tensor, out: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    own, lane, start, stop = _row(offsets, width, lanes)
    query = tl.load(queries + own, lane < width, 0.0)
    while start < stop:
        places = start + tl.arange(0, tile)[:, None]
        is_real, target = (places < stop) & (lane < width), out + places * 4 * width + lane
        token = tl.load(tokens + places * width + lane, is_real, 0.0)
        tl.store(target, tl.broadcast_to(query, (tile, lanes)), is_real)
        tl.store(target + width, token, is_real)
        tl.store(target + 2 * width, query - token, is_real)
        tl.store(target + 3 * width, query * token, is_real)
        start += tile
    _clear_padding(out, offsets, count, 4 * width)


@triton.jit(do_not_specialize=["count"])
def _compare_backward(
    offsets: tl.tensor, count: tl.tensor, tokens: tl.tensor, queries: tl.tensor, slopes: tl.tensor,
    of_queries: tl.tensor, of_tokens: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    own, lane, start, stop = _row(offsets, width, lanes)
    query, total = tl.load(queries + own, lane < width, 0.0), tl.zeros((tile, lanes), tl.float32)
    while start < stop:
        places = start + tl.arange(0, tile)[:, None]
        is_real, given = (places < stop) & (lane < width), slopes + places * 4 * width + lane
        token = tl.load(tokens + places * width + lane, is_real, 0.0)
        difference = tl.load(given + 2 * width, is_real, 0.0).to(tl.float32)
        product = tl.load(given + 3 * width, is_real, 0.0).to(tl.float32)
        total += tl.load(given, is_real, 0.0).to(tl.float32) + difference + product * token
        of_token = tl.load(given + width, is_real, 0.0).to(tl.float32) - difference
        tl.store(of_tokens + places * width + lane, of_token + product * query, is_real)
        start += tile
    tl.store(of_queries + own, tl.sum(total, 0)[None, :], lane < width)
    _clear_padding(of_tokens, offsets, count, width)


@triton.jit(do_not_specialize=["count"])
def _weigh(
    offsets: tl.tensor, count: tl.tensor, tokens: tl.tensor, scores: tl.tensor, out: tl.tensor,
    logs: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr, softmax: tl.constexpr,
) -> None:  # fmt: skip
    """`logs` gets the logarithm of each softmax's divisor."""
    own, lane, start, stop = _row(offsets, width, lanes)
    total = tl.zeros((tile, lanes), tl.float32)
    top, divisor = tl.full((), -3e38, tl.float32), tl.zeros((), tl.float32)
    while start < stop:
        places = start + tl.arange(0, tile)[:, None]
        token = tl.load(tokens + places * width + lane, (places < stop) & (lane < width), 0.0)
        weights = tl.load(scores + places, places < stop, 0.0).to(tl.float32)
        if softmax:
            weights = tl.where(places < stop, weights, float("-inf"))
            higher = tl.maximum(top, tl.max(weights))
            weights, factor = tl.exp(weights - higher), tl.exp(top - higher)
            top, divisor, total = higher, divisor * factor + tl.sum(weights), total * factor
        total += weights * token
        start += tile
    # The highest score of a softmax adds 1, so this changes only rows that have no softmax.
    divisor = tl.maximum(divisor, 1.0)
    tl.store(out + own, tl.sum(total, 0)[None, :] / divisor, lane < width)
    tl.store(logs + tl.program_id(0), top + tl.log(divisor))


@triton.jit(do_not_specialize=["count"])
def _weigh_backward(
    offsets: tl.tensor, count: tl.tensor, tokens: tl.tensor, scores: tl.tensor, out: tl.tensor,
    logs: tl.tensor, slopes: tl.tensor, of_scores: tl.tensor, of_tokens: tl.tensor,
    width: tl.constexpr, lanes: tl.constexpr, tile: tl.constexpr, softmax: tl.constexpr,
) -> None:  # fmt: skip
    own, lane, start, stop = _row(offsets, width, lanes)
    slope, log = tl.load(slopes + own, lane < width, 0.0), tl.load(logs + tl.program_id(0))
    mean = tl.sum(slope * tl.load(out + own, lane < width, 0.0))
    while start < stop:
        places = start + tl.arange(0, tile)[:, None]
        is_real = (places < stop) & (lane < width)
        weights = tl.load(scores + places, places < stop, 0.0).to(tl.float32)
        of_score = tl.sum(tl.load(tokens + places * width + lane, is_real, 0.0) * slope, 1)[:, None]
        if softmax:
            weights = tl.exp(tl.where(places < stop, weights - log, 0.0))
            of_score = weights * (of_score - mean)
        tl.store(of_scores + places, of_score, places < stop)
        tl.store(of_tokens + places * width + lane, weights * slope, is_real)
        start += tile
    _clear_padding(of_scores, offsets, count, 1)
    _clear_padding(of_tokens, offsets, count, width)


@triton.jit
def _row(offsets: tl.tensor, width: tl.constexpr, lanes: tl.constexpr) -> Any:
    row, lane = tl.program_id(0), tl.arange(0, lanes)[None, :]
    return row * width + lane, lane, tl.load(offsets + row), tl.load(offsets + row + 1)


@triton.jit
def _clear_padding(
    out: tl.tensor, offsets: tl.tensor, count: tl.tensor, width: tl.constexpr
) -> None:
    """All programs share the work."""
    rows = tl.num_programs(0)
    start, end = (
        tl.load(offsets + rows) * width + tl.program_id(0) * 512,
        count.to(tl.int64) * width,
    )
    while start < end:
        places = start + tl.arange(0, 512)
        tl.store(out + places, 0.0, places < end)
        start += rows * 512
