"""Recurrence over ragged histories. A step works only on the rows that still have a token."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from reclick.networks.attention import owners

State = tuple[Tensor, ...]


class Steps:
    """Tokens regrouped by their place in the history, with the longest rows first."""

    def __init__(self, lengths: Tensor, tokens: int) -> None:
        self._longest_first = lengths.argsort(descending=True, stable=True)
        self._rank = self._longest_first.argsort()
        self.owner = owners(lengths, tokens)
        self.place = (
            torch.arange(tokens, device=lengths.device) - (lengths.cumsum(0) - lengths)[self.owner]
        )
        sizes = self.place.bincount()
        self._sizes: list[int] = sizes.tolist()
        self._slot = (sizes.cumsum(0) - sizes)[self.place] + self._rank[self.owner]
        self._token = self._slot.argsort()

    def scan(
        self, step: Callable[..., State], state: State, *inputs: Tensor
    ) -> tuple[State, Tensor]:
        """Run `step(state, *tokens)` along each row, from a `state` that is the same for all rows.

        Gives each row's last state, and for each token the first part of the state after it.
        """
        finished, firsts = [], []
        for size, *tokens in zip(self._sizes, *map(self._by_step, inputs), strict=True):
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
