"""A whole traced recurrence as one operation of autograd."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from reclick.kernels.lanes import LANES
from reclick.kernels.scans import groups
from reclick.kernels.scans.operations import GROUP, TERMS, Code, Table
from reclick.kernels.scans.trace import Step, traced
from reclick.kernels.stack import OPERATIONS_A_SECOND, Array, as_arrays, scratch
from reclick.kernels.threads import run_all, shares_for


def last_states(
    step: Step, state: Sequence[Tensor], tokens: Tensor, lengths: Table
) -> tuple[Tensor, ...]:
    """Each row's state after `step(state, token)` has run along its tokens."""
    if lengths.sum() != len(tokens) or any(len(each) != len(lengths) for each in state):
        raise ValueError("The tokens, their lengths and the states do not fit each other.")
    program, flat = traced(step, state, tokens), [each.flatten(1) for each in state]
    shared_lines, shared = program.shared_lines()
    tensors = program.matrices(), tokens.contiguous(), torch.cat(flat, dim=1), shared
    seconds = 2 * len(tokens) * (len(tensors[0]) + program.lines) / OPERATIONS_A_SECOND
    plan = _Plan(program.code(), program.lines, shared_lines, _shares(lengths, seconds))
    last = _Scan.apply(plan, torch.is_grad_enabled(), *tensors)  # type: ignore[no-untyped-call]
    parts = last.split([each.shape[1] for each in flat], dim=1)
    return tuple(part.reshape(each.shape) for part, each in zip(parts, state, strict=True))


@dataclass(frozen=True)
class _Plan:
    code: Code
    lines: int
    shared_lines: Table
    shares: list[groups.Rows]

    def blank(self) -> Array:
        """With room for the last tile of a transposition."""
        return scratch(self.lines + LANES, GROUP)

    def values(self, shared: Tensor) -> Array:
        values = self.blank()
        values[self.shared_lines] = shared.detach().numpy()[:, None]
        return values


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, is_trained: bool, *tensors: Tensor) -> Tensor:
        matrices, tokens, first, shared = tensors
        states, tasks, ctx.kept = first.clone(), [], []
        for rows in plan.shares:
            steps = int(rows[2][::GROUP].sum()) if is_trained else 0
            ctx.kept.append(kept := first.new_empty(steps, first.shape[1] * GROUP))
            arrays = as_arrays(matrices, tokens, states, kept)
            run = partial(groups.run, plan.code, arrays[0], rows, *arrays[1:])
            tasks.append(partial(run, plan.values(shared)))
        run_all(tasks, len(tasks))
        ctx.save_for_backward(matrices, tokens, shared)
        ctx.plan = plan
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        plan, (matrices, tokens, shared) = ctx.plan, ctx.saved_tensors
        passed = torch.empty_like(tokens), gradient.clone(memory_format=torch.contiguous_format)
        sums = matrices.new_zeros(len(plan.shares), len(matrices))
        slopes, widest = [plan.blank() for _ in plan.shares], plan.code[0][:, TERMS].max()
        tasks = [
            partial(
                groups.run_back,
                plan.code,
                matrices.detach().numpy(),
                rows,
                tokens.detach().numpy(),
                as_arrays(sums[at], *passed),
                ctx.kept[at].numpy(),
                (plan.values(shared), slopes[at], scratch(widest + LANES, GROUP)),
            )
            for at, rows in enumerate(plan.shares)
        ]
        run_all(tasks, len(tasks))
        of_shared = np.sum([each[plan.shared_lines] for each in slopes], axis=(0, 2))
        return None, None, sums.sum(dim=0), *passed, torch.from_numpy(of_shared)


def _shares(lengths: Table, seconds: float) -> list[groups.Rows]:
    """Groups are dealt out to the threads there and back again, the longest first."""
    order, starts = np.argsort(-lengths, kind="stable"), lengths.cumsum() - lengths
    count = max(min(shares_for(seconds), -(-len(lengths) // GROUP)), 1)
    turn = np.arange(len(lengths)) // GROUP % (2 * count)
    shares = [order[np.minimum(turn, 2 * count - 1 - turn) == at] for at in range(count)]
    return [(rows, starts[rows], lengths[rows]) for rows in shares]
