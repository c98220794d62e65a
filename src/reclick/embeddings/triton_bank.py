"""The bank on a GPU. A few launches read or update all its tables, however many there are."""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from triton import next_power_of_2

from reclick.data import Batch
from reclick.embeddings.lookup import LENGTH_EXPONENTS, Field, Lookup
from reclick.embeddings.settings import BETA1, BETA2
from reclick.embeddings.tables import Table
from reclick.embeddings.torch_bank import TorchBank
from reclick.embeddings.transfer import all_to_device, to_device
from reclick.kernels.gpu import OPTIONS, launching_on
from reclick.kernels.gpu import tables as kernels
from reclick.kernels.gpu.tables import Facts

_NUMBERS_A_PROGRAM, _MOST_IDS_A_PROGRAM = 1024, 256
_IDS_OF_A_LIST_AT_ONCE = 32
_WHOLE_LIST = 2**31 - 1


class TritonBank(TorchBank):
    @cached_property
    def claims(self) -> dict[str, Tensor]:
        """Room for a number a row, which a step writes before it reads. Scoring needs none."""
        return {
            name: torch.empty(len(table.weights), dtype=torch.int32, device=self.device)
            for name, table in self.tables.items()
        }

    def catch_up(self, lookups: Mapping[str, Lookup], batch: Batch) -> None:
        if self.settings.lazy_l2:
            Access(self, lookups, batch).catch_up(self._moment(batch.size))

    def lookup(self, lookups: Mapping[str, Lookup], batch: Batch) -> dict[str, Tensor]:
        return Access(self, lookups, batch).read()

    def step(
        self, lookups: Mapping[str, Lookup], batch: Batch, gradients: Mapping[str, Tensor | None]
    ) -> None:
        Access(self, lookups, batch).update(gradients, self._moment(batch.size))
        self.steps, self.rows_trained = self.steps + 1, self.rows_trained + batch.size

    def moments(self, bounds: NDArray[np.int64]) -> NDArray[np.float32]:
        """For the next steps, each of the rows between two `bounds`: what the kernels take."""
        rates = [self.rate_at(self.steps + ahead) for ahead in range(1, len(bounds))]
        clocks = self.clocks(bounds)
        return np.column_stack([rates, clocks[:-1], clocks[1:]]).astype(np.float32)

    def _moment(self, rows: int) -> Tensor:
        return to_device(self.moments(np.array([0, rows]))[0], self.device)


class _Launch(NamedTuple):
    """The work on all the tables of one width."""

    facts: Tensor
    jobs: Tensor
    table: Table
    """Any of them."""
    places: int

    def run(self, kernel: Any, *tensors: Tensor, **constants: float) -> None:
        width = self.table.weights.shape[1]
        shape = {"width": width, "lanes": next_power_of_2(width), "tile": _tile(width)}
        with launching_on(self.jobs.device):
            kernel[(len(self.jobs),)](
                self.facts, self.jobs, *tensors, **shape, **constants, **OPTIONS
            )

    @property
    def depth(self) -> int:
        return _depth(self.table.weights.shape[1])

    @property
    def state_width(self) -> int:
        return self.table.state.shape[1]

    def claim(self) -> tuple[Tensor, Tensor]:
        sums = self.table.weights.new_empty(self.places, self.table.weights.shape[1])
        hits = sums.new_empty(self.places, dtype=torch.int8)
        self.run(kernels.claim, sums, hits)
        return sums, hits


class Access:
    """A batch's work on a bank. It is planned once, from the batch's shapes and addresses.

    So it can be used again, or replayed in a graph, once other IDs lie at those addresses.
    """

    def __init__(self, bank: TritonBank, lookups: Mapping[str, Lookup], batch: Batch) -> None:
        self._bank, self._lookups, self._batch = bank, lookups, batch
        self._sent: dict[int, Tensor] = {}
        self._updates: dict[tuple[str, ...], list[tuple[_Launch, _Launch | None]]] = {}

    def catch_up(self, moment: Tensor) -> None:
        for launch in self._shrinking:
            launch.claim()
            launch.run(kernels.shrink, moment, state_width=launch.state_width)

    def read(self) -> dict[str, Tensor]:
        shapes = self._shapes
        sizes = [each.numel() for each in shapes.values()]
        flat = torch.empty(sum(sizes), device=self._bank.device)
        for launch in self._reading.values():
            launch.run(kernels.read, flat, depth=launch.depth)
        # As `data`, an answer that is changed in place does not spoil the others for autograd.
        answers = zip(shapes.items(), flat.split(sizes) if sizes else (), strict=True)
        return {name: answer.view(shape).data for (name, shape), answer in answers}

    def update(self, gradients: Mapping[str, Tensor | None], moment: Tensor) -> None:
        given = {name: each for name, each in gradients.items() if each is not None}
        if not (launches := self._updating(tuple(given))):
            return
        slopes = torch.cat([each.flatten() for each in given.values()])
        constants = {"epsilon": self._bank.settings.epsilon, "beta1": BETA1, "beta2": BETA2}
        for columns, reads in launches:
            sums, hits = columns.claim()
            if reads is not None:
                reads.run(kernels.add_up, slopes, sums, hits, depth=reads.depth)
            columns.run(
                kernels.step, moment, sums, hits, state_width=columns.state_width, **constants
            )

    @cached_property
    def _shapes(self) -> dict[str, torch.Size]:
        shapes = {}
        for name, lookup in self._lookups.items():
            count = self._batch.size
            if lookup.fields and lookup.pooling is None:
                count = len(self._batch.ids[lookup.fields[0].name].values)
            shapes[name] = torch.Size((count, len(lookup.fields), lookup.width))
        return shapes

    @cached_property
    def _reading(self) -> dict[int, _Launch]:
        return self._launches(self._reads(self._lookups, trains=False))

    @cached_property
    def _shrinking(self) -> list[_Launch]:
        if not self._bank.settings.lazy_l2:
            return []
        columns = self._columns(self._lookups)
        return list(self._launches(each for each in columns if each[1].l2).values())

    def _updating(self, names: tuple[str, ...]) -> list[tuple[_Launch, _Launch | None]]:
        if names not in self._updates:
            muted = self._bank.settings.muted
            columns = self._launches(self._columns(names, spared=muted))
            reads = self._launches(
                each for each in self._reads(names, trains=True) if each[0].vocabulary not in muted
            )
            self._updates[names] = [(each, reads.get(width)) for width, each in columns.items()]
        return self._updates[names]

    def _reads(self, names: Iterable[str], trains: bool) -> Iterator[tuple[Table, Facts]]:
        """The answers to these lookups lie end to end."""
        first = 0
        for name in names:
            lookup, (count, fields, width) = self._lookups[name], self._shapes[name]
            for at, field in enumerate(lookup.fields):
                table = self._bank.tables[own := lookup.table(field)]
                facts = Facts(
                    self._address(self._batch.ids[field.name].values),
                    count,
                    table.weights.data_ptr(),
                    claims=self._bank.claims[own].data_ptr() if trains else 0,
                    place=first + at * width,
                    stride=fields * width,
                    **self._pooling(lookup, field),
                )
                yield table, facts
            first += count * fields * width

    def _pooling(self, lookup: Lookup, field: Field) -> dict[str, int]:
        _, offsets, owners = self._batch.ids[field.name]
        if offsets is None or lookup.pooling is None:
            return {}
        return {
            "offsets": self._address(offsets, torch.int64),
            "owners": 0 if owners is None else self._address(owners, torch.int64),
            "newest": _WHOLE_LIST if lookup.newest is None else lookup.newest,
            "halves": round(2 * LENGTH_EXPONENTS[lookup.pooling]),
        }

    def _columns(
        self, names: Iterable[str], spared: Collection[str] = ()
    ) -> Iterator[tuple[Table, Facts]]:
        """Each column of IDs once for each table that it is read in."""
        bank, places = self._bank, defaultdict[int, int](int)
        lookups = (self._lookups[name] for name in names)
        for name, column in dict.fromkeys((e.table(f), f.name) for e in lookups for f in e.fields):
            table, ids = bank.tables[name], self._batch.ids[column].values
            if table.vocabulary in spared:
                continue
            (staleness, l2), width = bank.decays_of(table), table.weights.shape[1]
            penalty = bank.penalty_of(table, self._batch.size)
            facts = Facts(
                self._address(ids),
                len(ids),
                table.weights.data_ptr(),
                table.state.data_ptr(),
                0 if table.touched is None else table.touched.data_ptr(),
                bank.claims[name].data_ptr(),
                bank.counts_on_device(table).data_ptr() if penalty else 0,
                places[width],
                l2=_bits(l2),
                staleness=_bits(staleness),
                penalty=_bits(penalty),
            )
            places[width] += len(ids)
            yield table, facts

    def _launches(self, work: Iterable[tuple[Table, Facts]]) -> dict[int, _Launch]:
        tables, by_width = {}, defaultdict(list)
        for table, facts in work:
            if facts.size:
                tables[width := table.weights.shape[1]] = table
                by_width[width].append(facts)
        launches = {}
        for width, all_facts in by_width.items():
            tile, rows = _tile(width), _tile(width) // _depth(width)
            blocks = np.array([-(-e.size // (rows if e.offsets else tile)) for e in all_facts])
            whose = np.repeat(np.arange(len(blocks)), blocks)
            nth = np.arange(len(whose)) - (np.cumsum(blocks) - blocks)[whose]
            arrays = np.array(all_facts, np.int64), np.column_stack([whose, nth]).astype(np.int32)
            places = max(each.place + each.size for each in all_facts)
            sent, jobs = all_to_device(arrays, self._bank.device)
            launches[width] = _Launch(sent, jobs, tables[width], places)
        return launches

    def _address(self, array: NDArray[Any], kind: torch.dtype = torch.int32) -> int:
        """The tensor is kept, so that the address stays its own."""
        if id(array) not in self._sent:
            self._sent[id(array)] = to_device(array, self._bank.device).to(kind).contiguous()
        return self._sent[id(array)].data_ptr()


def _tile(width: int) -> int:
    lanes: int = next_power_of_2(width)
    return min(max(_NUMBERS_A_PROGRAM // lanes, 1), _MOST_IDS_A_PROGRAM)


def _depth(width: int) -> int:
    return min(_tile(width), _IDS_OF_A_LIST_AT_ONCE)


def _bits(number: float) -> int:
    bits: int = struct.unpack("i", struct.pack("f", min(number, 3e38)))[0]
    return bits
