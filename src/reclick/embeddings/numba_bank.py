"""The CPU bank. Threads share a lookup by rows of the batch, and a step by rows of the tables."""

import threading
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from reclick.embeddings.bank import Bank, Decay, Slot, Update
from reclick.embeddings.lookup import Read
from reclick.embeddings.settings import BETA1, BETA2
from reclick.embeddings.tables import Table, aligned_zeros
from reclick.kernels import reads as reading
from reclick.kernels import updates as updating
from reclick.kernels.crew import Task
from reclick.kernels.lanes import FLOAT
from reclick.kernels.threads import run_all, shares_for

_SECONDS_TO_READ, _SECONDS_TO_UPDATE = 5e-9, 15e-9
"""The rough cost of one token, which decides how many threads are worth waking."""
_NO_COUNTS = np.empty(0, np.float32)


class _Workspace(threading.local):
    """Reused from step to step, since fresh memory costs a page fault for every 64 rows."""

    space = aligned_zeros(0, 1)

    def of(self, numbers: int) -> NDArray[np.float32]:
        if len(self.space) < numbers:
            self.space = aligned_zeros(2 * numbers, 1)
        return self.space


_WORKSPACE = _Workspace()


class NumbaBank(Bank):
    def _read(self, slots: list[Slot]) -> None:
        Addresses.of(self.tables, slots).answer()

    def _update(self, updates: list[Update], rate: float) -> None:
        due = [(Addresses.of(self.tables, each.gradients), each) for each in updates]
        tokens = sum(sources.tokens for sources, _ in due)
        threads, tasks = shares_for(tokens * _SECONDS_TO_UPDATE), list[Task]()
        for sources, (table, _, penalty) in sorted(due, key=lambda each: -each[0].tokens):
            # A table with much of the batch is cut up, into a power of two of shards.
            wanted = min(2 * threads * sources.tokens // max(tokens, 1) + 1, threads)
            shards = 1 << wanted.bit_length() - 1
            counts = self._counts(table) if penalty else _NO_COUNTS
            arrays = table.weights.numpy(), table.state.numpy(), counts
            tasks += [
                partial(sources.update, (at, shards), arrays, penalty, rate, self.settings.epsilon)
                for at in range(shards)
            ]
        run_all(tasks, threads)

    def _decay(self, table: Table, rows: NDArray[np.int32], decay: Decay) -> None:
        assert table.touched is not None
        arrays = table.weights.numpy(), table.state.numpy(), table.touched.numpy()
        updating.decay(*arrays, rows, *decay)


class Addresses:
    """Reads as the kernels take them. It keeps their arrays alive."""

    def __init__(self) -> None:
        self.tokens = 0
        self._rows: list[tuple[int, ...]] = []
        self._alive: list[object] = []

    @classmethod
    def of(cls, tables: Mapping[str, Table], slots: list[Slot]) -> "Addresses":
        found = cls()
        for read, values, field in slots:
            (rows, fields, width), table = values.shape, tables[read.table]
            if (read.rows, table.weights.shape[1], torch.float32) != (rows, width, values.dtype):
                raise ValueError(f"{read.column} does not fit the other fields of its lookup.")
            size = width * FLOAT
            found.add(table, read, values.data_ptr() + field * size, fields * size)
            found._alive.append(values)
        return found

    def add(self, table: Table, read: Read, answer: int, stride: int = 0) -> None:
        ids, pooling = np.ascontiguousarray(read.ids, np.int32), (0, 0, 0)
        if read.pooled is not None:
            starts, stops = (np.ascontiguousarray(each, np.int64) for each in read.pooled[:2])
            pooling = starts.ctypes.data, stops.ctypes.data, round(2 * read.pooled.exponent)
            self._alive += starts, stops
        source = table.weights.data_ptr(), table.weights.shape[1], ids.ctypes.data, len(ids)
        self._rows.append((*source, answer, stride, read.rows, *pooling))
        self._alive.append(ids)
        self.tokens += len(ids)

    @property
    def reads(self) -> reading.Reads:
        return np.array(self._rows, np.int64).reshape(-1, reading.HALVES + 1)

    def answer(self) -> None:
        if self._rows:
            reads, shares = self.reads, shares_for(self.tokens * _SECONDS_TO_READ)
            run_all([partial(reading.answer, reads, at, shares) for at in range(shares)], shares)

    def update(
        self,
        shard: tuple[int, int],
        table: tuple[Any, Any, Any],
        penalty: float,
        rate: float,
        epsilon: float,
    ) -> None:
        size, width = table[0].shape
        pooled = sum(row[reading.ROWS] for row in self._rows)
        workspace = _WORKSPACE.of((pooled + min(self.tokens, size)) * width)
        updating.update(
            self.reads, shard, workspace, table, float(penalty), rate, epsilon, (BETA1, BETA2)
        )
