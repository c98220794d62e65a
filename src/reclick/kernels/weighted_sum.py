"""DIN's attention as one operation of autograd."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from reclick.kernels.attention import BLOCK, Indices, attend, attend_back
from reclick.kernels.stack import Stack, as_arrays, scratch, transposed
from reclick.kernels.threads import pieces_for, run_all


class Attention(NamedTuple):
    starts: Indices
    """Where each row's tokens begin. Rows may share them only where no gradient is wanted."""
    lengths: Indices
    sigmoid: bool
    softmax: bool


class Attended(NamedTuple):
    sums: Tensor
    """(rows, width)"""
    weights: Tensor
    """(tokens, 1)"""


def weighted_sum(how: Attention, queries: Tensor, tokens: Tensor, *layers: Tensor) -> Attended:
    """`queries` are (rows, width), and `tokens` (tokens, width).

    `layers`: the first layer's terms in each query alone; its weights on a token and on the product
    with the query; then each later layer's weights and bias.
    """
    ends = how.starts + how.lengths
    if len(ends) != len(queries) or ends.max(initial=0) > len(tokens):
        raise ValueError("The histories' lengths do not fit the queries and the tokens.")
    tensors = (each.contiguous() for each in (queries, tokens, *layers))
    return Attended(*_WeightedSum.apply(how, *tensors))  # type: ignore[no-untyped-call]


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, how: Attention, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        queries, tokens, biases, on_token, on_product, *later = tensors
        stack = Stack([on_token, biases.new_empty(len(on_token)), *later])
        offsets = np.concatenate([[0], how.lengths.cumsum()])
        out, weights = torch.empty_like(queries), queries.new_empty(offsets[-1], 1)
        terms = as_arrays(transposed(on_token), transposed(on_product))
        by_row, by_token = as_arrays(queries, biases, out), as_arrays(tokens, weights)
        tasks = [
            partial(
                attend,
                stack.plan(),
                _with_room(terms),
                _cut(by_row, first, end),
                (how.starts[first:end], offsets[first : end + 1]),
                by_token[0],
                by_token[1],
                scratch(BLOCK, stack.hidden_width),
                how.sigmoid,
                how.softmax,
            )
            for first, end in _shares(offsets, stack)
        ]
        run_all(tasks, len(tasks))
        ctx.save_for_backward(out, weights, *tensors)
        ctx.how, ctx.stack, ctx.offsets, ctx.terms = how, stack, offsets, terms
        return out, weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, for_weights: Tensor) -> tuple[Tensor | None, ...]:
        out, weights, queries, tokens, biases, on_token, on_product, *_ = ctx.saved_tensors
        how, stack, offsets, terms = ctx.how, ctx.stack, ctx.offsets, ctx.terms
        if offsets[-1] != len(tokens) or not np.array_equal(how.starts, offsets[:-1]):
            raise ValueError("Rows that share their tokens can be scored, but not trained on.")
        shares = _shares(offsets, stack)
        for_queries, for_biases = torch.zeros_like(queries), torch.zeros_like(biases)
        for_tokens, later = torch.empty_like(tokens), stack.new_gradients(len(shares))
        sums = on_token.new_zeros(len(shares), 3, *on_token.shape)
        by_row = as_arrays(queries, biases, out)
        gradients = as_arrays(for_queries, for_biases, gradient.contiguous())
        tasks = [
            partial(
                attend_back,
                stack.plan(later[at]),
                _with_room(terms),
                _with_room(as_arrays(on_token, on_product)),
                as_arrays(*sums[at]),
                _cut(by_row, first, end),
                _cut(gradients, first, end),
                offsets[first : end + 1],
                as_arrays(tokens, weights, for_tokens, for_weights.contiguous()),
                (
                    scratch(BLOCK, stack.hidden_width),
                    scratch(BLOCK, stack.hidden_width),
                    scratch(BLOCK, 1),
                ),
                how.sigmoid,
                how.softmax,
            )
            for at, (first, end) in enumerate(shares)
        ]
        run_all(tasks, len(tasks))
        on_layers = *sums[:, :2].sum(dim=0), *stack.gradients(later)[2:]
        return None, for_queries, for_tokens, for_biases, *on_layers


def _shares(offsets: Indices, stack: Stack) -> list[tuple[int, int]]:
    """Runs of rows with about equally many tokens."""
    count = pieces_for(offsets[-1] * stack.seconds_a_row)
    cuts = offsets.searchsorted(offsets[-1] * np.arange(count) // count)
    return list(pairwise([*cuts.tolist(), len(offsets) - 1]))


def _with_room(terms: Any) -> Any:
    return *terms, scratch(*terms[0].shape)


def _cut(arrays: Any, first: int, end: int) -> Any:
    return tuple(each[first:end] for each in arrays)
