"""The interface of a bank, and all that does not depend on how its rows are read and updated."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.data import UNKNOWN, Batch, in_name_order
from reclick.embeddings.lookup import Lookup, Read
from reclick.embeddings.settings import BETA1, BETA2, EmbeddingSettings, ResetSettings
from reclick.embeddings.tables import Table, fresh_rows, noise_by_counts, zeros
from reclick.embeddings.transfer import is_host

Start = Callable[[NDArray[np.int64]], NDArray[np.float32]]
"""The vectors that some rows of a table start from. A row without one has NaN."""

_COUNTERS = ("steps", "period", "pass_rows", "rows_trained")


class Decay(NamedTuple):
    """A row that lay untouched for a time t, up to `until`, is then marked as touched at `now`."""

    until: float
    now: float
    staleness: float = 0.0
    """It loses a share of `staleness` * t."""
    l2: float = 0.0
    """It shrinks by exp(-`l2` * t / the root of its optimiser's squared gradients)."""


class Slot(NamedTuple):
    """One field's part of a lookup's answer, or of that answer's gradient."""

    read: Read
    values: Tensor
    """(rows or tokens, fields, width): the whole lookup's."""
    field: int


class Update(NamedTuple):
    """All that one step sends to one table."""

    table: Table
    gradients: list[Slot]
    penalty: float
    """Each distinct ID's gradient gains its row, times this over its count."""


class Bank(ABC):
    """One whole set of embedding tables, with its optimiser state."""

    def __init__(
        self,
        lookups: Iterable[Lookup],
        sizes: Mapping[str, int],
        settings: EmbeddingSettings,
        device: torch.device,
    ) -> None:
        """`sizes` has the number of rows for each vocabulary."""
        self.settings = settings
        self.device = device
        self.steps = 0
        self.period = 0
        """The period of the vocabularies that its rows follow."""
        self.pass_rows = 0
        """The rows of its first pass. Decay counts time in these, however small an update is."""
        self.rows_trained = 0
        self.batch_rows = 1.0
        """The mean size of the present pass's batches."""
        self.rate_factor = 1.0
        self.counts: Mapping[str, NDArray[np.float32]] = {}
        """For the vocabularies that know it, how often each row's ID has been seen, at least 1."""
        self.starts: Mapping[str, Start] = {}
        """For the vocabularies that have pretrained vectors."""
        wanted = {
            each.table(f): (f.vocabulary, each.width) for each in lookups for f in each.fields
        }
        self.tables: dict[str, Table] = {}
        for name in in_name_order(wanted):
            vocabulary, width = wanted[name]
            self.tables[name] = self._allocate(vocabulary, sizes[vocabulary], width)

    @abstractmethod
    def _read(self, slots: list[Slot]) -> None:
        """Write the rows of each slot's read into its place."""

    @abstractmethod
    def _update(self, updates: list[Update], rate: float) -> None:
        """In each table, add up the gradients of each distinct ID, then take one step for it."""

    @abstractmethod
    def _decay(self, table: Table, rows: NDArray[np.int32], decay: Decay) -> None:
        """Shrink each of `rows` once, for the time since it was last touched, and touch it."""

    def catch_up(self, lookups: Mapping[str, Lookup], batch: Batch) -> None:
        """Before a training step reads its rows, apply the L2 of the steps that they missed."""
        if self.settings.lazy_l2:
            reads = (read for lookup in lookups.values() for read in lookup.reads(batch))
            for read in {(read.table, read.column): read for read in reads}.values():
                self._shrink(self.tables[read.table], read.ids, self.rows_trained + batch.size)

    def lookup(self, lookups: Mapping[str, Lookup], batch: Batch) -> dict[str, Tensor]:
        """The embeddings that `lookups` ask for, as new tensors with no tie to the tables."""
        answers, slots = {}, list[Slot]()
        for name, lookup in lookups.items():
            reads = lookup.reads(batch)
            count = len(reads[0].ids) if reads and lookup.pooling is None else batch.size
            answers[name] = torch.empty(count, len(reads), lookup.width, device=self.device)
            slots += (Slot(read, answers[name], field) for field, read in enumerate(reads))
        self._read(slots)
        return answers

    def step(
        self,
        lookups: Mapping[str, Lookup],
        batch: Batch,
        gradients: Mapping[str, Tensor | None],
    ) -> None:
        """Update the batch's rows, given the loss's gradient for each answer of `lookup`."""
        self.steps += 1
        rate, updates = self.rate_at(self.steps), []
        for name, parts in self._by_table(lookups, batch, gradients).items():
            table = self.tables[name]
            columns = {part.read.column: part.read.ids for part in parts}
            self._decay_stale(table, columns.values(), batch.size)
            updates.append(Update(table, parts, self.penalty_of(table, batch.size)))
        self._update(updates, rate)
        self.rows_trained += batch.size

    def rate_at(self, step: int) -> float:
        rate = self.settings.rate * self.rate_factor
        if self.settings.optimizer == "adam":
            rate *= math.sqrt(1 - BETA2**step) / (1 - BETA1**step)
        return rate

    def decays_of(self, table: Table) -> tuple[float, float]:
        """Its `staleness` and `l2`, as `Decay` takes them. With either, it gets its `touched`."""
        strength = self._strength(table)
        l2 = self.settings.lazy_l2 * strength * self.settings.rate * self.rate_factor
        if (staleness := self.settings.staleness * strength) or l2:
            self._track(table)
        return staleness, l2 / self.batch_rows

    def penalty_of(self, table: Table, batch_rows: int) -> float:
        return self.settings.batch_l2 * self._strength(table) / batch_rows

    def clocks(self, more_rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """What the clock will read after each of so many rows."""
        passes = (self.rows_trained + more_rows) / max(self.pass_rows, 1)
        return passes.astype(np.float32).astype(np.float64)

    def place_of(self, table: Table) -> tuple[int, Table]:
        """The index of the first row that this rank holds of a table, and the whole table."""
        return 0, table

    def reset(self, seed: list[int], how: ResetSettings | None = None) -> None:
        """Draw fresh tables and clear the optimiser. A seed gives the same values in every bank."""
        how, clock = how or ResetSettings(), self._clock()
        self.steps = self.rows_trained = 0
        for place, table in enumerate(self.tables.values()):
            if len(self.place_of(table)[1].weights) < how.min_rows:
                table.touched = None if table.touched is None else table.touched.sub_(clock)
                continue
            self._draw(table, np.random.PCG64([*seed, place]), how)
            table.state.zero_()
            table.touched = None

    def mute(self) -> None:
        for table in self.tables.values():
            if table.vocabulary in self.settings.muted:
                table.weights.zero_()

    def redraw(self, rows: Mapping[str, np.ndarray], seed: list[int]) -> None:
        """Start afresh those rows of each vocabulary that have gone to a new ID."""
        for place, table in enumerate(self.tables.values()):
            if table.vocabulary in rows:
                first, whole = self.place_of(table)
                chosen = torch.from_numpy(rows[table.vocabulary]).to(self.device) - first
                random = np.random.default_rng([*seed, place])
                fresh = fresh_rows(len(chosen), whole, self.settings, random)
                self._start(fresh, table, rows[table.vocabulary])
                is_held = (chosen >= 0) & (chosen < len(table.weights))
                table.weights[chosen[is_held]] = fresh[is_held]
                table.state[chosen[is_held]] = 0
        self.mute()

    def settle(self) -> None:
        """End a pass: all rows catch up, and those never reached become the unknown row."""
        for table in self.tables.values():
            for block in table.blocks() if self.settings.lazy_l2 else ():
                rows = np.arange(block.start, block.stop, dtype=np.int32)
                self._shrink(table, rows, self.rows_trained)
            unknown = self._unknown_row(table)
            for block in table.blocks():
                weights, is_reached = table.weights[block], table.state[block].any(dim=1)
                if is_host(self.device):
                    weights[~is_reached] = unknown
                else:
                    # A mask as an index would make the host wait for each block.
                    torch.where(is_reached[:, None], weights, unknown, out=weights)

    def state_dict(self) -> dict[str, Tensor]:
        """The bank's own tensors, not copies."""
        tensors = {name: torch.tensor(getattr(self, name)) for name in _COUNTERS}
        for name, table in self.tables.items():
            tensors |= {f"weights/{name}": table.weights, f"state/{name}": table.state}
            if table.touched is not None:
                tensors[f"touched/{name}"] = table.touched
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """The stored tables may be shorter, if the vocabularies have grown since."""
        self.load_counters(tensors)
        self.track(tensors.keys())
        for name, values in self.state_dict().items():
            if name not in _COUNTERS:
                stored = tensors[name]
                if stored.shape != values[: len(stored)].shape:
                    raise ValueError(f"the table {name.partition('/')[2]} does not fit the model")
                values[: len(stored)] = stored

    def load_counters(self, tensors: Mapping[str, Tensor]) -> None:
        for name in _COUNTERS:
            setattr(self, name, int(tensors[name]))

    def track(self, stored: Collection[str]) -> None:
        """Make room for the times of decay, in the tables that have them among `stored`."""
        for name, table in self.tables.items():
            if f"touched/{name}" in stored:
                self._track(table)

    def _by_table(
        self, lookups: Mapping[str, Lookup], batch: Batch, gradients: Mapping[str, Tensor | None]
    ) -> dict[str, list[Slot]]:
        by_table = defaultdict(list)
        for name, values in gradients.items():
            if values is not None:
                values = values.contiguous()
                for field, read in enumerate(lookups[name].reads(batch)):
                    if self.tables[read.table].vocabulary not in self.settings.muted:
                        by_table[read.table].append(Slot(read, values, field))
        return by_table

    def _draw(self, table: Table, bits: np.random.PCG64, how: ResetSettings) -> None:
        """Each block has a stream of its own, so that a shard draws only those that it has."""
        first, whole = self.place_of(table)
        for number, block in enumerate(whole.blocks()):
            start, stop = max(block.start, first), min(block.stop, first + len(table.weights))
            if start >= stop:
                continue
            random = np.random.Generator(bits.jumped(number))
            if how.noise == "init":
                noise = fresh_rows(block.stop - block.start, whole, self.settings, random)
            else:
                noise = noise_by_counts(self._counts(whole)[block], whole, how.epsilon, random)
            noise = noise[start - block.start : stop - block.start]
            self._start(noise, table, np.arange(start, stop), 1 - how.keep)
            kept = table.weights[start - first : stop - first]
            kept.copy_(noise.add_(kept, alpha=how.keep) if how.keep else noise)
            if start == UNKNOWN and not how.keep:
                kept[UNKNOWN] = 0

    def _start(self, fresh: Tensor, table: Table, rows: np.ndarray, share: float = 1.0) -> None:
        """Put pretrained vectors in place of `fresh` ones. A wider table repeats them."""
        if (start := self.starts.get(table.vocabulary)) is None:
            return
        given = torch.from_numpy(start(rows)).to(fresh.device)
        repeats, rest = divmod(fresh.shape[1], given.shape[1])
        if not rest:
            is_given = given.isfinite().all(dim=1)
            fresh[is_given] = share * given[is_given].repeat(1, repeats)

    def _unknown_row(self, table: Table) -> Tensor:
        return table.weights[UNKNOWN].clone()

    def _decay_stale(
        self, table: Table, columns: Iterable[NDArray[np.int32]], batch_rows: int
    ) -> None:
        if staleness := self.decays_of(table)[0]:
            decay = Decay(self._clock(), self._clock(batch_rows), staleness=staleness)
            for rows in columns:
                self._decay(table, rows, decay)

    def _shrink(self, table: Table, rows: NDArray[np.int32], rows_trained: int) -> None:
        if l2 := self.decays_of(table)[1]:
            now = self._clock(rows_trained - self.rows_trained)
            self._decay(table, rows, Decay(now, now, l2=l2))

    def _clock(self, more_rows: int = 0) -> float:
        """In passes, rounded as `touched` stores it."""
        return float(np.float32((self.rows_trained + more_rows) / max(self.pass_rows, 1)))

    def _track(self, table: Table) -> Tensor:
        if table.touched is None:
            table.touched = zeros(len(table.weights), 1, self.settings.mapped, self.device)
            table.touched.fill_(self._clock())
        return table.touched

    def _strength(self, table: Table) -> float:
        return self.settings.strengths.get(table.vocabulary, 1.0)

    def _counts(self, table: Table) -> NDArray[np.float32]:
        """A number's buckets are taken to be equally full."""
        rows = len(table.weights)
        if table.vocabulary in self.counts:
            return self.counts[table.vocabulary]
        return np.full(rows, max(self.pass_rows / rows, 1), np.float32)

    def _allocate(self, vocabulary: str, rows: int, width: int) -> Table:
        mapped, widths = self.settings.mapped, (width, self._state_width(width))
        return Table(vocabulary, *(zeros(rows, each, mapped, self.device) for each in widths))

    def _state_width(self, width: int) -> int:
        return {"rowwise-adagrad": 1, "adagrad": width, "adam": 2 * width}[self.settings.optimizer]
