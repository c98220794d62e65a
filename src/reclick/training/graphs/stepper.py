"""`take_step` as a CUDA graph, for runs of steps."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reclick.data import Batch
from reclick.embeddings.transfer import already_sent, pinned_bytes
from reclick.kernels import gpu
from reclick.kernels.threads import run_all
from reclick.losses.bce import BCE
from reclick.losses.mse import MSE
from reclick.losses.ziln import ZILN
from reclick.model.state import TrainingState
from reclick.networks import Network
from reclick.networks.dcnv2 import DCNv2
from reclick.networks.deepfm import DeepFM
from reclick.networks.din import DIN
from reclick.networks.dnn import DNN
from reclick.networks.fibinet import FiBiNET
from reclick.networks.finalmlp import FinalMLP
from reclick.networks.mmoe import MMoE
from reclick.networks.onn import ONN
from reclick.training.graphs.records import Layout, Piece, Record, pieces_of
from reclick.training.optimizer import Adam
from reclick.training.schedules.passes import Pass
from reclick.training.step import has_hooks, seed_pytorch, through_network

if TYPE_CHECKING:
    from reclick.embeddings.triton_bank import TritonBank

_FIXED_NETWORKS = (DNN, DIN, DeepFM, DCNv2, FiBiNET, FinalMLP, MMoE, ONN)
_FIXED_LOSSES = (BCE, MSE, ZILN)
"""These take no shape from a batch's values. A subclass might."""
_RATES = ("rates", "")
_MOST_GRAPHS = 64


class GraphStepper:
    """The first step of each size runs as usual. The second is captured, and the rest replay it."""

    def __init__(
        self, state: TrainingState, plan: Pass, network: Network[Any], bank: "TritonBank"
    ) -> None:
        self._state, self._plan, self._network, self._bank = state, plan, network, bank
        self._optimizer = Adam(network, state.moments[state.pairs[0][0]])
        self._loss = torch.zeros((), device=state.device)
        self._record: Record | None = None
        self._steps: dict[int, Callable[[], None]] = {}
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}

    @classmethod
    def of(cls, state: TrainingState, plan: Pass, network: Network[Any]) -> "GraphStepper | None":
        """None unless the same launches serve every step of a size."""
        if not gpu.runs_on(state.device):
            return None
        from reclick.embeddings.triton_bank import TritonBank

        bank = state.bank(plan.bank)
        is_fixed = (
            type(network) in _FIXED_NETWORKS
            and all(type(loss) in _FIXED_LOSSES for loss in state.heads.losses)
            # Padding would count in the statistics of Dice.
            and not (isinstance(network, DIN) and network.settings.attention_activation == "dice")
            and not any(map(has_hooks, network.modules()))
        )
        return (
            cls(state, plan, network, bank) if is_fixed and isinstance(bank, TritonBank) else None
        )

    def packed(
        self, runs: Sequence[tuple[Batch, NDArray[np.int64]]], rates: Sequence[float], threads: int
    ) -> tuple[Layout, Tensor]:
        """The records of the next steps, one for each of the network's `rates`."""
        sizes = np.concatenate([np.diff(bounds) for _, bounds in runs])
        moments = self._bank.moments(np.append(0, sizes.cumsum()))
        numbers = np.column_stack([moments, rates]).astype(np.float32)
        firsts = np.cumsum([0, *(len(bounds) - 1 for _, bounds in runs)])
        layout, all_pieces = self._record.layout if self._record else Layout({}), []
        for run, first, end in zip(runs, firsts, firsts[1:], strict=False):
            steps = np.arange(first, end)
            own = Piece(numbers, steps, steps + 1)
            all_pieces.append(pieces_of(*run) | {_RATES: own})
            layout = layout.holding(all_pieces[-1])
        records = pinned_bytes(len(sizes) * layout.size, self._state.device).view(len(sizes), -1)
        parts = np.split(records.numpy(), firsts[1:-1])
        tasks = [partial(layout.pack, *each) for each in zip(all_pieces, parts, strict=True)]
        run_all(tasks, threads)
        return layout, records

    def take(
        self, layout: Layout, records: Tensor, sizes: Sequence[int], seeds: Sequence[int]
    ) -> Tensor:
        """Queue a step for each record. Gives their losses, on the device."""
        device, bank = self._state.device, self._bank
        with _beside(device):
            if self._record is None or self._record.layout is not layout:
                self.close()
                self._record = Record(layout, device)
            losses = self._loss.new_empty(len(sizes))
            sent = records.to(device, non_blocking=True)
            for record, loss, rows, seed in zip(sent, losses, sizes, seeds, strict=True):
                self._record.bytes.copy_(record)
                seed_pytorch(seed, device)
                self._run(self._record, rows)
                loss.copy_(self._loss)
                bank.steps, bank.rows_trained = bank.steps + 1, bank.rows_trained + rows
        return losses

    def close(self) -> None:
        """Left to the collector, a graph could take a later one's cuBLAS workspace with it."""
        if self._graphs:
            _stream(self._state.device).synchronize()
        for graph in self._graphs.values():
            graph.reset()
        self._record, self._steps, self._graphs = None, {}, {}

    def _run(self, record: Record, rows: int) -> None:
        if rows not in self._steps:
            self._steps[rows] = self._step_of(record, rows)
        elif rows not in self._graphs and record.bytes.is_cuda and len(self._graphs) < _MOST_GRAPHS:
            pool = next((graph.pool() for graph in self._graphs.values()), None)
            self._graphs[rows] = _captured(self._steps[rows], pool)
        if rows in self._graphs:
            self._graphs[rows].replay()
        else:
            self._steps[rows]()

    def _step_of(self, record: Record, rows: int) -> Callable[[], None]:
        from reclick.embeddings.triton_bank import Access

        state, plan, network, optimizer = self._state, self._plan, self._network, self._optimizer
        (batch, tensors), numbers, out = record.batch(rows), record.tensor(_RATES)[0], self._loss
        access, trains_bank = Access(self._bank, network.lookups, batch), plan.frozen != "bank"

        def step() -> None:
            optimizer.rate = numbers[-1]
            with already_sent(tensors):
                if trains_bank:
                    access.catch_up(numbers)
                loss, slopes = through_network(
                    state, plan, batch, network, optimizer, access.read()
                )
                if trains_bank:
                    access.update(slopes, numbers)
            out.copy_(loss)

        return step


def _captured(step: Callable[[], None], pool: Any) -> torch.cuda.CUDAGraph:
    """Graphs run one at a time and leave nothing behind, so they share a `pool` of memory."""
    # The allocator cannot give back its spare memory during a capture.
    torch.cuda.empty_cache()
    graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    # Freeing some other object of CUDA's would end the capture with an error.
    gc.disable()
    try:
        step()
    finally:
        if was_collecting:
            gc.enable()
        graph.capture_end()
    return graph


@contextmanager
def _beside(device: torch.device) -> Iterator[None]:
    """The default stream cannot be captured."""
    if device.type != "cuda":
        yield
        return
    main, own = torch.cuda.current_stream(device), _stream(device)
    own.wait_stream(main)
    try:
        with torch.cuda.device(device), torch.cuda.stream(own):
            yield
    finally:
        main.wait_stream(own)


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
