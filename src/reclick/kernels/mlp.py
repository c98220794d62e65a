"""A whole MLP as one operation of autograd. Each thread takes its rows through all the layers."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from reclick.jit import kernel
from reclick.kernels import layers
from reclick.kernels.layers import Plan
from reclick.kernels.rows import from_row
from reclick.kernels.stack import Stack
from reclick.kernels.threads import run_all, shares_for

Array = NDArray[np.float32]

_BLOCK = 192


def fused_mlp(x: Tensor, parameters: list[Tensor], sigmoid: bool) -> Tensor:
    """(rows, inputs) -> (rows, outputs), with ReLU or the sigmoid between the layers."""
    if x.shape[1] != parameters[0].shape[1]:
        raise ValueError(f"This MLP takes {parameters[0].shape[1]} inputs, not {x.shape[1]}.")
    given = sigmoid, torch.is_grad_enabled(), x.contiguous(), *parameters
    out: Tensor = _FusedMLP.apply(*given)  # type: ignore[no-untyped-call]
    return out


class _FusedMLP(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sigmoid: bool, keeps: bool, x: Tensor, *parameters: Tensor) -> Tensor:
        stack = Stack(parameters)
        out, plan, tasks, hidden = x.new_empty(len(x), stack.outputs), stack.plan(), [], []
        for rows in _shares(len(x), stack):
            count = rows.stop - rows.start
            hidden.append(x.new_empty(count if keeps else min(count, _BLOCK), stack.hidden_width))
            arrays = x.detach().numpy()[rows], hidden[-1].numpy(), out.numpy()[rows]
            tasks.append(partial(_forward, plan, *arrays, sigmoid))
        run_all(tasks, len(tasks))
        ctx.save_for_backward(x, *hidden, *parameters)
        ctx.stack, ctx.sigmoid, ctx.shares = stack, sigmoid, len(hidden)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, *hidden = ctx.saved_tensors[: 1 + ctx.shares]
        passed, sums = torch.empty_like(x), ctx.stack.new_gradients(ctx.shares)
        whole, tasks, first = (x.detach(), gradient.contiguous(), passed), [], 0
        for kept, own in zip(hidden, sums, strict=True):
            rows, slopes, below = (each.numpy()[first : first + len(kept)] for each in whole)
            arrays = rows, slopes, below, kept.numpy(), torch.empty_like(kept[:_BLOCK]).numpy()
            tasks.append(partial(_backward, ctx.stack.plan(own), *arrays, ctx.sigmoid))
            first += len(kept)
        run_all(tasks, len(tasks))
        return None, None, passed, *ctx.stack.gradients(sums)


def _shares(rows: int, stack: Stack) -> Iterator[slice]:
    count = min(shares_for(rows * stack.seconds_a_row), -(-rows // 64))
    return (slice(*ends) for ends in pairwise(rows * at // count for at in range(count + 1)))


@kernel
def _forward(plan: Plan, x: Array, hidden: Array, out: Array, sigmoid: bool) -> None:
    """If `hidden` has fewer rows than `x`, each block writes over the one before."""
    for first in range(0, len(x), _BLOCK):
        layers.forward(
            plan,
            from_row(x, first),
            from_row(hidden, first if len(hidden) == len(x) else 0),
            from_row(out, first),
            min(_BLOCK, len(x) - first),
            sigmoid,
        )


@kernel
def _backward(
    plan: Plan,
    x: Array,
    gradient: Array,
    passed: Array,
    hidden: Array,
    scratch: Array,
    sigmoid: bool,
) -> None:
    for first in range(0, len(x), _BLOCK):
        layers.backward(
            plan,
            from_row(x, first),
            from_row(hidden, first),
            from_row(gradient, first),
            from_row(scratch, 0),
            from_row(passed, first),
            min(_BLOCK, len(x) - first),
            sigmoid,
        )
