"""MIMN, the Multi-channel user Interest Memory Network: a history is written into a few slots."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from reclick.embeddings import Field as Column
from reclick.kernels.lanes import HAS_AVX2
from reclick.kernels.scans import last_states
from reclick.kernels.stack import can_fuse
from reclick.networks import memory
from reclick.networks.base import Inputs, Output
from reclick.networks.histories import (
    AttentionSettings,
    Interest,
    InterestNetwork,
)
from reclick.networks.layers import linear
from reclick.networks.paper import MEDA_PAPER_WITH_ATTENTION
from reclick.networks.precision import full_precision
from reclick.networks.recurrence import GRUGates, State, Steps

_CLIP = 20.0
_USAGE_SCALE = 400.0


class MIMNSettings(AttentionSettings):
    slots: int = Field(4, ge=3)
    """The number of memory slots."""
    utilization_weight: NonNegativeFloat = 0.01
    """The weight of the loss on uneven use of the slots. 0 also turns rebalancing off."""
    induction: bool = True
    """Whether a GRU follows each slot's own events, for the candidate to attend to."""


class Memory(NamedTuple):
    controller: Tensor
    read: Tensor
    slots: Tensor
    added: Tensor
    """All that was ever written to each slot, without erasing."""
    usage: Tensor
    induced: Tensor


class MemoryInterest(Interest):
    def __init__(self, width: int, settings: MIMNSettings) -> None:
        super().__init__()
        self.settings, self.width = settings, width * (2 + settings.induction)
        self.slot_keys = nn.Parameter(0.5 * torch.randn(settings.slots, width))
        self.first_read = nn.Parameter(torch.zeros(width))
        self.controller = GRUGates(2 * width, width)
        # Two keys, their strengths, erase, add, and the shift and sharpness of rebalancing.
        self._head_sizes = [2 * width, 2, width, width, 3, 1]
        self.heads = linear(width + settings.slots, sum(self._head_sizes))
        self.output = linear(2 * width, width)
        if settings.induction:
            self.inducer, self.scorer = GRUGates(2 * width, width), settings.scorer(width)

    def read(self, query: Tensor, tokens: Tensor, inputs: Inputs, history: Column) -> Output:
        lists, owners = inputs.distinct(history)
        if HAS_AVX2 and can_fuse(query, tokens):
            return self.fused(query, tokens, lists.lengths(history).long().numpy(), owners)
        output: Output = self(query, tokens, lists.steps(history), owners)
        return output

    def forward(
        self, query: Tensor, tokens: Tensor, steps: Steps, owners: Tensor | None = None
    ) -> Output:
        """The memory does not depend on the candidate, so the `owners` of one history share it."""
        start = self._blank(query.shape[0] if owners is None else steps.rows)
        return self._answer(query, Memory(*steps.scan(self.step, start, tokens)[0]), owners)

    def fused(
        self,
        query: Tensor,
        tokens: Tensor,
        lengths: NDArray[np.int64],
        owners: Tensor | None = None,
    ) -> Output:
        """The same as `forward`, with the history's steps in the CPU's kernel."""
        past = Memory(*last_states(self.step, self._blank(len(lengths)), tokens, lengths))
        return self._answer(query, past, owners)

    def _blank(self, rows: int) -> Memory:
        blank = self.slot_keys.new_zeros(rows, *self.slot_keys.shape)
        first_read = self.first_read.tanh().expand(rows, -1)
        return Memory(blank[:, 0], first_read, blank, blank, blank[:, :, 0], blank)

    def _answer(self, query: Tensor, past: Memory, owners: Tensor | None) -> Output:
        if owners is not None:
            past = Memory(*(each.index_select(0, owners) for each in past))
        with full_precision(query.device):
            asked = self.step(past, query)
        answer = self.output(torch.cat([asked.controller, asked.read], dim=1)).clamp(-_CLIP, _CLIP)
        blocks = [answer, query * past.added.mean(dim=1)]
        if self.settings.induction:
            owner = torch.arange(past.usage.numel(), device=query.device) // self.settings.slots
            scores = self.scorer(query, past.induced.flatten(0, 1), owner).view(
                *past.usage.shape, 1
            )
            blocks.append((scores.softmax(dim=1) * past.induced).sum(dim=1))
        loss = self.settings.utilization_weight * memory.imbalance(past.usage)
        return Output(torch.cat(blocks, dim=1), {"utilization": loss})

    def step(self, state: State, token: Tensor) -> Memory:
        old = Memory(*state)
        projected = self.controller.from_input(torch.cat([token, old.read], dim=1))
        controller = self.controller.advance(old.controller, projected)
        heads = self.heads(torch.cat([controller, old.usage.detach() / _USAGE_SCALE], dim=1))
        keys, strengths, erase, add, *balance = heads.clamp(-_CLIP, _CLIP).split(
            self._head_sizes, 1
        )
        weights = memory.address(keys.unflatten(1, (2, -1)), strengths, old.slots, self.slot_keys)
        reading, writing = weights.unbind(dim=1)
        used, add = writing, add.tanh()
        if self.settings.utilization_weight:
            # The loss trains the rebalancing alone, and leaves the addressing to the task.
            used = memory.rebalance(writing.detach(), *balance)
            writing = memory.rebalance(writing, *balance)
        return Memory(
            controller,
            read=(reading[:, :, None] * old.slots).sum(dim=1),
            slots=memory.write(old.slots, writing, erase.sigmoid(), add),
            added=old.added + writing.detach()[:, :, None] * add[:, None],
            usage=old.usage + used,
            induced=self.induce(old, token, reading) if self.settings.induction else old.induced,
        )

    def induce(self, old: Memory, token: Tensor, reading: Tensor) -> Tensor:
        """Advance the state of the slot that is read most."""
        top = functional.one_hot(reading.argmax(dim=1), self.settings.slots).type_as(reading)
        top = top[:, :, None]
        slot, state = (top * old.slots.detach()).sum(dim=1), (top * old.induced).sum(dim=1)
        state = self.inducer.advance(
            state, self.inducer.from_input(torch.cat([token, slot], dim=1))
        )
        return torch.lerp(old.induced, state[:, None], top)


class MIMN(InterestNetwork[MIMNSettings]):
    Settings = MIMNSettings
    paper = MEDA_PAPER_WITH_ATTENTION | {"network.activation": "prelu", "network.products": False}

    def interest(self, width: int) -> Interest:
        return MemoryInterest(width, self.settings)

    @property
    def trains_on_shared_lists(self) -> bool:
        return True
