"""The ranks of a job, over torch.distributed: gloo for what is on the CPU, NCCL for GPUs."""

import atexit
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist
from torch.distributed.rendezvous import rendezvous

from reclick.errors import InputError, ReclickError, TrainingError, first_line
from reclick.ranks.base import Ranks, T
from reclick.ranks.heartbeat import SILENCE, Heartbeat

# Rank 0 may read data for hours while the others wait. The heartbeat finds a rank that has died.
_PATIENCE = timedelta(days=7)


class Group(Ranks):
    is_job = True

    def __init__(self) -> None:
        self.is_at_work = self.is_broken = self._has_failed = False
        self._jobs = self._waits = 0
        self._owns_the_world = not dist.is_initialized()
        try:
            self._join()
        except (RuntimeError, ValueError) as error:
            raise TrainingError(
                f"The ranks cannot reach each other ({first_line(error)}). Check torchrun's "
                "address, and set GLOO_SOCKET_IFNAME to the interface that joins the machines."
            ) from error
        self.name = self.by_first(lambda: uuid.uuid4().hex[:8])
        atexit.register(self._leave)

    def _join(self) -> None:
        store, self.rank, self.count = next(rendezvous("env://"))
        # torchrun keeps its store over restarts, and the addresses in it are of dead processes.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self._store = dist.PrefixStore(f"reclick-{attempt}", store)  # type: ignore[attr-defined]
        if self._owns_the_world:
            dist.init_process_group(
                "gloo", store=self._store, rank=self.rank, world_size=self.count
            )
        self._channels = {"cpu": dist.new_group(backend="gloo", timeout=_PATIENCE)}
        self._heartbeat_channel = dist.new_group(backend="gloo", timeout=SILENCE)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        heartbeat, failure = Heartbeat(self._heartbeat_channel), None
        self.is_at_work, self._jobs, self._waits = True, self._jobs + 1, 0
        try:
            yield
        except BaseException as error:
            failure = error
        news = heartbeat.stop(failure)
        self.is_at_work, self.is_broken = False, heartbeat.is_lost
        self._has_failed = bool(failure or news)
        # A rank that goes away shows as an error of the transport, which explains nothing.
        is_symptom = isinstance(failure, RuntimeError) and not isinstance(failure, ReclickError)
        if news and (failure is None or is_symptom):
            raise TrainingError(news) from failure
        if failure is not None:
            raise failure

    def channel(self, device: torch.device) -> Any:
        """The process group that carries tensors of `device`."""
        if device.type not in self._channels:
            self._channels[device.type] = dist.new_group(backend="nccl", timeout=_PATIENCE)
        return self._channels[device.type]

    def take_gpu(self) -> None:
        place, gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        if place >= gpus:
            raise InputError(
                f"Each rank needs a GPU of its own, and this machine has {gpus}. "
                f"Use --nproc-per-node {gpus}."
            )
        torch.cuda.set_device(place)

    def each(self, action: Callable[[], T]) -> list[T]:
        own: T | ReclickError
        try:
            own = action()
        except ReclickError as error:
            own = error
        answers: list[Any] = [None] * self.count
        dist.all_gather_object(answers, own, group=self._channels["cpu"])
        answers[self.rank] = own
        for rank, answer in enumerate(answers):
            if isinstance(answer, ReclickError):
                raise type(answer)(f"On rank {rank}: {answer}") if rank else answer
        return answers

    def wait_for_first(self, action: Callable[[], None]) -> None:
        self._waits += 1
        key = f"done-{self._jobs}-{self._waits}"
        if not self.is_first:
            self._store.wait([key], _PATIENCE)
            if message := self._store.get(key).decode():
                raise InputError(message)
            return
        try:
            action()
        except ReclickError as error:
            self._store.set(key, str(error))
            raise
        self._store.set(key, "")

    def most(self, number: int) -> int:
        value = torch.tensor(number)
        dist.all_reduce(value, dist.ReduceOp.MAX, self._channels["cpu"])
        return int(value)

    def add_up(self, values: Tensor) -> Tensor:
        dist.all_reduce(values, group=self.channel(values.device))
        return values

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            dist.broadcast(tensor, 0, self.channel(tensor.device))

    def concatenated(self, values: Tensor) -> Tensor:
        whole = values.new_empty(self.count, *values.shape)
        dist.all_gather(list(whole), values, self.channel(values.device))
        return whole.flatten(0, 1)

    def _leave(self) -> None:
        if self._has_failed and not self.is_first and not self.is_broken:
            # torchrun ends all ranks when one exits, and rank 0 may not have said why yet.
            with suppress(RuntimeError):
                dist.recv(torch.empty(1), 0, self._heartbeat_channel)
        if self._owns_the_world and dist.is_initialized():
            dist.destroy_process_group()
