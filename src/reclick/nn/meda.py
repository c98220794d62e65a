"""MEDA on the `nn.Embedding` and `nn.EmbeddingBag` modules of any model."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from reclick.errors import InputError, suggest

Optimizers = Optimizer | Sequence[Optimizer]


@dataclass
class _Table:
    name: str
    weight: Tensor
    mean: float
    deviation: float
    padding: set[int] = field(default_factory=set)


class EmbeddingReset:
    """Non-incremental MEDA: call `reset()` before each epoch, and never after the last.

    Make it before training: fresh rows are normal, with the mean and deviation that the table has
    now, unless `init` fills them in place. It takes the trainable embedding modules that have at
    least `min_rows`; with `only`, those inside the given modules or module names.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizers,
        *,
        only: Iterable[str | nn.Module] | None = None,
        min_rows: int = 0,
        init: Callable[[Tensor], object] | None = None,
    ) -> None:
        self._optimizers = [optimizer] if isinstance(optimizer, Optimizer) else list(optimizer)
        self._tables = _find_tables(model, only, min_rows)
        self._init = init

    @property
    def tables(self) -> list[str]:
        """The modules that are reset. A shared table is named once."""
        return [table.name for table in self._tables]

    @torch.no_grad()
    def reset(self) -> None:
        """Draw the tables afresh, but for padding rows, and clear their optimiser state."""
        for table in self._tables:
            rows = sorted(table.padding)
            padding = table.weight[rows]
            if self._init is None:
                table.weight.normal_(table.mean, table.deviation)
            else:
                self._init(table.weight)
            table.weight[rows], table.weight.grad = padding, None
            for optimizer in self._optimizers:
                _clear_state(optimizer, table.weight)


class EmbeddingBanks(EmbeddingReset):
    """Incremental MEDA: `k` sets of tables, each with its optimiser state, for one network.

    For each period, `for _ in banks:` train one pass. The model keeps the bank that came last.
    Bank 0 is what the model has now. Those not in use wait in the CPU's memory.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizers,
        k: int,
        *,
        only: Iterable[str | nn.Module] | None = None,
        min_rows: int = 0,
        init: Callable[[Tensor], object] | None = None,
    ) -> None:
        super().__init__(model, optimizer, only=only, min_rows=min_rows, init=init)
        if k < 1:
            raise InputError(f"k is {k}. Give 1 or more banks.")
        self.k, self.active = k, 0
        self._waiting: dict[int, list[dict[str, Any]]] = {}

    def __iter__(self) -> Iterator[int]:
        for bank in range(self.k):
            self.use(bank)
            yield bank

    @torch.no_grad()
    def use(self, bank: int) -> None:
        """Put bank `bank` into the model. The parameters stay the same objects."""
        if not 0 <= bank < self.k:
            raise InputError(f"There is no bank {bank}. Give one from 0 to {self.k - 1}.")
        if bank == self.active:
            return
        self._waiting[self.active] = [self._offload(table.weight) for table in self._tables]
        self.active = bank
        if bank not in self._waiting:
            self.reset()
            return
        for table, stored in zip(self._tables, self._waiting.pop(bank), strict=True):
            table.weight.copy_(stored["weight"])
            table.weight.grad = None
            for at, state in stored["states"].items():
                moved = {
                    key: value.to(table.weight.device) if key in stored["beside"][at] else value
                    for key, value in state.items()
                }
                self._optimizers[at].state[table.weight] = moved

    def state_dict(self) -> dict[str, Any]:
        """The waiting banks. The active one is in the model's and the optimiser's own state."""
        return {"active": self.active, "waiting": copy.deepcopy(self._waiting)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.active, self._waiting = state["active"], copy.deepcopy(state["waiting"])

    def _offload(self, weight: Tensor) -> dict[str, Any]:
        states, beside = {}, {}
        for at, optimizer in enumerate(self._optimizers):
            state = optimizer.state.get(weight, {})
            tensors = {key: value for key, value in state.items() if isinstance(value, Tensor)}
            states[at] = state | {key: value.to("cpu", copy=True) for key, value in tensors.items()}
            # An optimiser may keep its step count on the CPU while the rest is on a GPU.
            beside[at] = [key for key, value in tensors.items() if value.device == weight.device]
        states = {
            at: state for at, state in states.items() if _group_of(self._optimizers[at], weight)
        }
        return {"weight": weight.to("cpu", copy=True), "states": states, "beside": beside}


def _find_tables(
    model: nn.Module, only: Iterable[str | nn.Module] | None, min_rows: int
) -> list[_Table]:
    modules = dict(model.named_modules(remove_duplicate=False))
    roots = [model] if only is None else [only] if isinstance(only, str | nn.Module) else list(only)
    for root in roots:
        if isinstance(root, str) and root not in modules:
            raise InputError(f"The model has no module {root!r}. {suggest(root, modules)}")
    chosen = {
        m for root in roots for m in (modules[root] if isinstance(root, str) else root).modules()
    }
    embeddings = {n: m for n, m in modules.items() if isinstance(m, nn.Embedding | nn.EmbeddingBag)}
    tables: dict[int, _Table] = {}
    for name, module in embeddings.items():
        weight = module.weight
        if module in chosen and weight.requires_grad and len(weight) >= min_rows:
            # A row is padding if any module that shares the table says so.
            padding = {m.padding_idx for m in embeddings.values() if m.weight is weight}
            rows = {row for row in padding if row is not None}
            real = torch.ones(len(weight), dtype=torch.bool)
            real[sorted(rows)] = False
            deviation, mean = torch.std_mean(weight.detach()[real].float(), correction=0)
            tables.setdefault(id(weight), _Table(name, weight, float(mean), float(deviation), rows))
    if not tables:
        raise InputError(
            "The model has no trainable nn.Embedding or nn.EmbeddingBag to reset. "
            "Check `only` and `min_rows`."
        )
    return list(tables.values())


def _group_of(optimizer: Optimizer, weight: Tensor) -> dict[str, Any] | None:
    """The optimiser's group that has `weight`."""
    groups = optimizer.param_groups
    return next((group for group in groups if any(p is weight for p in group["params"])), None)


def _clear_state(optimizer: Optimizer, weight: Tensor) -> None:
    state, group = optimizer.state.get(weight), _group_of(optimizer, weight)
    if state and group and isinstance(optimizer, torch.optim.Adagrad):
        # Adagrad makes its state when it is built; the others make it at their first step.
        state["step"].zero_()
        state["sum"].fill_(group["initial_accumulator_value"])
    else:
        optimizer.state.pop(weight, None)
