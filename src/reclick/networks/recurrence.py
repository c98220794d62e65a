"""Recurrence over ragged histories. A step works only on the rows that still have a token."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reclick.embeddings.transfer import all_to_device
from reclick.kernels.recurrence import gru_states
from reclick.networks.precision import full_precision

State = tuple[Tensor, ...]


class Steps:
    """Tokens regrouped by their place in the history, with the longest rows first.

    The host works this out, since it must know the size of every step.
    """

    owner: Tensor
    """(tokens,): the row of each."""
    following: Tensor
    """The tokens that are not the first of their row."""

    def __init__(self, lengths: NDArray[np.int64], device: torch.device) -> None:
        owner = np.repeat(np.arange(len(lengths)), lengths)
        tokens, rank = np.arange(len(owner)), np.argsort(-lengths, kind="stable").argsort()
        place = tokens - (np.cumsum(lengths) - lengths)[owner]
        sizes = np.bincount(place)
        slot, token = (np.cumsum(sizes) - sizes)[place] + rank[owner], np.empty_like(tokens)
        token[slot] = tokens
        self._sizes: list[int] = sizes.tolist()
        self.rows = len(lengths)
        self.owner, self.following, self._rank, self._slot, self._token = all_to_device(
            [owner, np.flatnonzero(place), rank, slot, token], device
        )

    def scan(
        self, step: Callable[..., State], state: State, *inputs: Tensor
    ) -> tuple[State, Tensor]:
        """Run `step(state, *tokens)` along each row, from a `state` that is the same for all rows.

        Gives each row's last state, and for each token the first part of the state after it.
        """
        finished, firsts = [], []
        by_step = [self._by_step(each.to(state[0].dtype)) for each in inputs]
        with full_precision(state[0].device):
            for size, *tokens in zip(self._sizes, *by_step, strict=True):
                if size < len(state[0]):
                    state, done = zip(*(s.split([size, len(s) - size]) for s in state), strict=True)
                    finished.append(done)
                state = step(state, *tokens)
                firsts.append(state[0])
        last = (torch.cat(parts) for parts in zip(state, *reversed(finished), strict=True))
        each = torch.cat(firsts).index_select(0, self._slot) if firsts else state[0][:0]
        return tuple(part.index_select(0, self._rank) for part in last), each

    def _by_step(self, tokens: Tensor) -> Iterator[Tensor]:
        return iter(tokens.index_select(0, self._token).split(self._sizes) if self._sizes else ())


class GRUGates(nn.Module):
    """A GRU with the reset gate before its matrix, as the papers have it and PyTorch does not.

    `from_input` is apart so that it can run once for all tokens, outside the recurrence.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 3 * width)
        self.gates = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, 2 * width)))
        self.candidate = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, width)))
        nn.init.xavier_uniform_(self.from_input.weight)
        nn.init.ones_(self.from_input.bias[: 2 * width])
        nn.init.zeros_(self.from_input.bias[2 * width :])

    def forward(self, hidden: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
        """(rows, width), (rows, 3 * width) -> the update gate and the candidate state."""
        for_gates, for_candidate = projected.split([self.gates.shape[1], hidden.shape[1]], dim=1)
        reset, update = torch.addmm(for_gates, hidden, self.gates).sigmoid().chunk(2, dim=1)
        return update, torch.addmm(for_candidate, reset * hidden, self.candidate).tanh()

    def advance(self, hidden: Tensor, projected: Tensor) -> Tensor:
        update, candidate = self(hidden, projected)
        return torch.lerp(candidate, hidden, update)

    def fused(
        self, tokens: Tensor, lengths: NDArray[np.int64], base: float, scales: Tensor
    ) -> Tensor:
        """All states by the CPU's kernel. Each moves to its candidate by base + scale * update."""
        own = self.from_input.weight.T, self.from_input.bias[None], self.gates, self.candidate
        return gru_states(lengths, base, tokens, scales, *own)
