"""The record of a traced step: its operations, and the tensors that they read."""

import math

import numpy as np
import torch
from torch import Tensor

from reclick.kernels.scans.operations import LINEAR, SCALED, Code, Table


class Program:
    """Its methods take and give arrays of line numbers, shaped as the tensors they stand for."""

    def __init__(self) -> None:
        self.lines = 0
        self._operations: list[tuple[int, ...]] = []
        self._terms: list[Table] = []
        self._term_count = 0
        self._matrices: list[Tensor] = []
        self._shared: list[tuple[Table, Tensor]] = []
        self._numbers: dict[float, Table] = {}

    def new(self, *shape: int) -> Table:
        self.lines += (count := math.prod(shape))
        return np.arange(self.lines - count, self.lines).reshape(shape)

    def shared(self, value: Tensor | float) -> Table:
        """Lines for what all rows and steps have in common: a number, or parameters."""
        if isinstance(value, Tensor):
            self._shared.append((lines := self.new(*value.shape), value.float()))
            return lines
        if value not in self._numbers:
            self._numbers[value] = self.shared(torch.tensor(value, device="cpu"))
        return self._numbers[value]

    def summed(self, kind: int, left: Table, right: Table) -> Table:
        """The terms of each result lie along the last axis."""
        terms = np.stack(np.broadcast_arrays(left, right), axis=-1)
        return self._add(kind, self.new(*terms.shape[:-2]), terms.shape[-2], terms.reshape(-1, 2))

    def each(self, kind: int, left: Table, right: Table | None = None) -> Table:
        return self.summed(kind, left[..., None], (left if right is None else right)[..., None])

    def copied(self, lines: Table) -> Table:
        return self.each(SCALED, lines, self.shared(1))

    def linear(self, inputs: Table, matrix: Tensor, added: Table) -> Table:
        """`matrix` is (outputs, inputs)."""
        firsts = np.array([[self._in_a_run(inputs), self._in_a_run(added)]])
        result = self._add(LINEAR, self.new(1, len(matrix)), inputs.size, firsts)
        self._matrices.append(matrix)
        return result

    def code(self) -> Code:
        return np.array(self._operations, np.int64), np.concatenate(self._terms, dtype=np.int64)

    def matrices(self) -> Tensor:
        return torch.cat([torch.empty(0), *(each.flatten() for each in self._matrices)])

    def shared_lines(self) -> tuple[Table, Tensor]:
        """With their values."""
        lines, values = zip(*self._shared, strict=True)
        return np.concatenate(lines, axis=None), torch.cat([each.flatten() for each in values])

    def _in_a_run(self, lines: Table) -> int:
        """The first line of these or of a copy, with the others right behind it."""
        flat = lines.ravel()
        return int((flat if (np.diff(flat) == 1).all() else self.copied(flat))[0])

    def _add(self, kind: int, out: Table, depth: int, terms: Table) -> Table:
        matrix = sum(each.numel() for each in self._matrices) if kind == LINEAR else 0
        self._operations.append((kind, out.item(0), out.size, depth, self._term_count, matrix))
        self._terms.append(terms)
        self._term_count += len(terms)
        return out
