"""The interface of a bank, and all that does not depend on how its rows are read and updated."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from reclick.config import Config, Width
from reclick.data.encoder import UNKNOWN
from reclick.data.ragged import Ids
from reclick.data.samples import Batch
from reclick.embeddings.lookup import LENGTH_EXPONENTS, Lookup

BETA1, BETA2 = 0.9, 0.999
ADAM_EPSILON = 1e-8
ADAGRAD_EPSILON = 1e-10


class EmbeddingSettings(Config):
    dim: Width = 16
    """The width of an embedding."""
    optimizer: Literal["rowwise-adagrad", "adagrad", "adam"] = "rowwise-adagrad"
    """Each touches only the batch's rows. Row-wise Adagrad keeps one number of state a row."""
    learning_rate: PositiveFloat | None = None
    """Unset: 0.1 for the Adagrads, 0.001 for Adam."""
    init: Literal["uniform", "normal", "glorot"] = "uniform"
    """How fresh rows are drawn."""
    init_scale: float = Field(0.01, ge=0)
    """The bound of `uniform`, or the deviation of `normal`."""
    l2: float = Field(0.0, ge=0)
    """Each row's loss gains this times the squared length of the embeddings that it reads."""
    unknown_rate: float = Field(0.002, ge=0, lt=1)
    """The least chance that an ID is hidden, which trains the unknown row. 0 hides none."""
    engine: Literal["auto", "torch"] = "auto"
    """`torch` runs the plain PyTorch bank on the CPU too, in place of the Numba kernels."""

    @property
    def rate(self) -> float:
        return self.learning_rate or (0.001 if self.optimizer == "adam" else 0.1)


@dataclass(frozen=True)
class Table:
    vocabulary: str
    weights: Tensor
    state: Tensor
    """The optimiser's numbers for each row. All zero until the row has had a gradient."""


@dataclass(frozen=True)
class Gradient:
    """The gradient that one field of one lookup sends to its table."""

    ids: Ids
    exponent: float
    values: Tensor
    """(rows or tokens, fields, width): that of the whole lookup."""
    field: int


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
        wanted = {
            each.table(f): (f.vocabulary, each.width) for each in lookups for f in each.fields
        }
        self.tables = {
            name: self._allocate(vocabulary, sizes[vocabulary], width)
            for name, (vocabulary, width) in sorted(wanted.items())
        }

    @abstractmethod
    def _read(self, table: Table, ids: Ids, exponent: float, out: Tensor, field: int) -> None:
        """Write the pooled rows of `ids` into `out[:, field]`."""

    @abstractmethod
    def _update(self, table: Table, gradients: list[Gradient], rate: float) -> None:
        """Add up the gradients of each distinct ID, then take one step for it."""

    def lookup(self, lookups: Mapping[str, Lookup], batch: Batch) -> dict[str, Tensor]:
        """The embeddings that `lookups` ask for, as new tensors with no tie to the tables."""
        answers = {}
        for name, lookup in lookups.items():
            reads = self._reads(lookup, batch)
            count = len(reads[0][1].values) if reads and lookup.pooling is None else batch.size
            answers[name] = torch.empty(count, len(reads), lookup.width, device=self.device)
            for field, (table, ids, exponent) in enumerate(reads):
                self._read(self.tables[table], ids, exponent, answers[name], field)
        return answers

    def step(
        self,
        lookups: Mapping[str, Lookup],
        batch: Batch,
        gradients: Mapping[str, Tensor | None],
    ) -> None:
        """Update the batch's rows, given the loss's gradient for each answer of `lookup`."""
        by_table = defaultdict(list)
        for name, values in gradients.items():
            if values is not None:
                values = values.contiguous()
                for field, (table, ids, exponent) in enumerate(self._reads(lookups[name], batch)):
                    by_table[table].append(Gradient(ids, exponent, values, field))
        self.steps += 1
        rate = self.settings.rate
        if self.settings.optimizer == "adam":
            rate *= math.sqrt(1 - BETA2**self.steps) / (1 - BETA1**self.steps)
        for table, parts in by_table.items():
            self._update(self.tables[table], parts, rate)

    def reset(self, seed: list[int]) -> None:
        """Draw fresh tables and clear the optimiser. A seed gives the same values in every bank."""
        self.steps = 0
        for place, table in enumerate(self.tables.values()):
            on_cpu = table.weights.cpu()
            self._draw(on_cpu.numpy(), len(on_cpu), np.random.default_rng([*seed, place]))
            table.weights.copy_(on_cpu)
            table.weights[UNKNOWN] = 0
            table.state.zero_()

    def redraw(self, rows: Mapping[str, np.ndarray], seed: list[int]) -> None:
        """Start afresh those rows of each vocabulary that have gone to a new ID."""
        for place, table in enumerate(self.tables.values()):
            if table.vocabulary in rows:
                chosen = torch.from_numpy(rows[table.vocabulary]).to(self.device)
                values = np.empty((len(chosen), table.weights.shape[1]), np.float32)
                self._draw(values, len(table.weights), np.random.default_rng([*seed, place]))
                table.weights[chosen] = torch.from_numpy(values).to(self.device)
                table.state[chosen] = 0

    def settle(self) -> None:
        """Make rows that training never reached equal to the unknown row, so they add no noise."""
        for table in self.tables.values():
            untouched = ~table.state.any(dim=1)
            table.weights[untouched] = table.weights[UNKNOWN].clone()

    def state_dict(self) -> dict[str, Tensor]:
        """The bank's own tensors, not copies."""
        tensors = {"steps": torch.tensor(self.steps), "period": torch.tensor(self.period)}
        for name, table in self.tables.items():
            tensors |= {f"weights/{name}": table.weights, f"state/{name}": table.state}
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """The stored tables may be shorter, if the vocabularies have grown since."""
        for name, table in self.tables.items():
            for own, stored in (
                (table.weights, tensors[f"weights/{name}"]),
                (table.state, tensors[f"state/{name}"]),
            ):
                if stored.shape != own[: len(stored)].shape:
                    raise ValueError(f"the table {name} does not fit the model")
                own[: len(stored)] = stored
        self.steps, self.period = int(tensors["steps"]), int(tensors["period"])

    def _allocate(self, vocabulary: str, rows: int, width: int) -> Table:
        state_width = {"rowwise-adagrad": 1, "adagrad": width, "adam": 2 * width}[
            self.settings.optimizer
        ]
        # NumPy asks the system for huge pages, which make scattered reads much cheaper.
        arrays = (np.zeros((rows, columns), np.float32) for columns in (width, state_width))
        return Table(vocabulary, *(torch.from_numpy(array).to(self.device) for array in arrays))

    def _draw(self, weights: np.ndarray, table_rows: int, random: np.random.Generator) -> None:
        scale = self.settings.init_scale
        if self.settings.init == "normal":
            random.standard_normal(out=weights, dtype=np.float32)
        else:
            random.random(out=weights, dtype=np.float32)
            weights -= 0.5
            glorot = math.sqrt(6 / (table_rows + weights.shape[1]))
            scale = 2 * (glorot if self.settings.init == "glorot" else scale)
        weights *= scale

    @staticmethod
    def _reads(lookup: Lookup, batch: Batch) -> list[tuple[str, Ids, float]]:
        if lookup.pooling is None:
            return [(lookup.table(f), Ids(batch.ids[f.name].values), 0.0) for f in lookup.fields]
        exponent = LENGTH_EXPONENTS[lookup.pooling]
        return [(lookup.table(f), batch.ids[f.name], exponent) for f in lookup.fields]
