"""A whole GRU as one operation of autograd."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from reclick.kernels import gru
from reclick.kernels.gru import Indices
from reclick.kernels.stack import OPERATIONS_A_SECOND, as_arrays, scratch, transposed
from reclick.kernels.threads import pieces_for, run_all


def gru_states(
    lengths: Indices, base: float, tokens: Tensor, scales: Tensor, *weights: Tensor
) -> Tensor:
    """(tokens, width), (tokens, 1) -> (tokens, width): the state after each, from one of zeros."""
    count, width = int(lengths.sum()), tokens.shape[1]
    wanted = [(count, width), (count, 1), *((width, n * width) for n in (3, 2, 1))]
    tensors = [each.contiguous() for each in (tokens, scales, *weights)]
    if [each.shape for each in tensors] != [*wanted[:3], (1, 3 * width), *wanted[3:]]:
        raise ValueError("The tokens, their lengths and the GRU's weights do not fit each other.")
    states: Tensor = _GRU.apply(lengths, base, *tensors)  # type: ignore[no-untyped-call]
    return states


class _GRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lengths: Indices, base: float, *tensors: Tensor) -> Tensor:
        tokens, scales, *weights = tensors
        states, shares = torch.empty_like(tokens), _shares(lengths, tokens)
        run = partial(gru.run, as_arrays(*weights))
        by_token = as_arrays(tokens, scales, states)
        run_all([partial(run, rows, by_token, base, _room(tokens)) for rows in shares], len(shares))
        ctx.save_for_backward(states, *tensors)
        ctx.shares, ctx.base = shares, base
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, tokens, scales, *weights = ctx.saved_tensors
        passed = torch.empty_like(tokens), torch.empty_like(scales)
        sums = [each.new_zeros(len(ctx.shares), *each.shape) for each in weights]
        tasks = [
            partial(
                gru.run_back,
                as_arrays(*weights),
                as_arrays(*map(transposed, (weights[0], *weights[2:]))),
                as_arrays(*(each[at] for each in sums)),
                rows,
                as_arrays(tokens, scales, states),
                as_arrays(*passed, gradient.contiguous()),
                ctx.base,
                _room(tokens),
            )
            for at, rows in enumerate(ctx.shares)
        ]
        run_all(tasks, len(tasks))
        return None, None, *passed, *(each.sum(dim=0) for each in sums)


def _shares(lengths: Indices, tokens: Tensor) -> list[tuple[Indices, Indices]]:
    """The starts and lengths of each thread's rows. They are dealt out, the longest first."""
    count = pieces_for(12 * tokens.numel() * tokens.shape[1] / OPERATIONS_A_SECOND)
    order, starts = np.argsort(-lengths, kind="stable"), lengths.cumsum() - lengths
    return [(starts[order[at::count]], lengths[order[at::count]]) for at in range(count)]


def _room(tokens: Tensor) -> gru.Array:
    return scratch(gru.GROUP, gru.BLOCKS * tokens.shape[1])
