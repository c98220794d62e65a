"""The tables of one width on TorchRec: asking their owners for rows, and sending gradients back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torchrec import KeyedJaggedTensor
from torchrec.distributed.comm_ops import get_gradient_division

from reclick.embeddings.sharded_plan import padded
from reclick.embeddings.tables import Table

_BAGS = 64
"""A table's IDs are sent as so many lists, since FBGEMM's kernels share out their work by list."""


@dataclass(kw_only=True)
class Shard(Table):
    """This rank's rows of a table, which may be none. Its tensors are views of FBGEMM's."""

    first: int
    whole: Table
    """Has the shapes of the whole table, and no numbers."""


class ShardedTables:
    """A step is `ask`, `fetch` and `send`, on every rank."""

    def __init__(
        self, module: Any, wholes: Mapping[str, Table], ranks: int, is_rowwise: bool
    ) -> None:
        """`wholes` go by TorchRec's names."""
        self._module, self._rate = module, 0.0
        weights, states = module.state_dict(), module.fused_optimizer.state_dict()["state"]
        self.shards = {}
        for name, whole in wholes.items():
            key = f"embeddings.{name}.weight"
            first, own = 0, (whole.weights[:0].clone(), whole.state[:0].clone())
            for found in weights[key].local_shards():
                state = states[key][f"{name}.momentum1"].local_shards()[0].tensor
                first = found.metadata.shard_offsets[0]
                # `data`, or autograd would refuse the decay between a step's fetch and its update.
                own = (
                    found.tensor.data[:, : whole.weights.shape[1]],
                    state.data.view(len(state), -1)[:, : whole.state.shape[1]],
                )
            self.shards[name] = Shard(whole.vocabulary, *own, first=first, whole=whole)
        self._device, self._width = whole.weights.device, whole.weights.shape[1]
        # Row-wise Adagrad averages its squares over the padding too. A gradient that is longer by
        # this, at a rate that is lower by it, gives the step and the state of an unpadded table.
        self._stretch = (padded(self._width) / self._width) ** 0.5 if is_rowwise else 1.0
        self._ranks = ranks

    def ask(self, ids: Mapping[str, NDArray[np.int32]]) -> None:
        """Tell the owners which rows this rank needs."""
        wanted = [ids[name] for name in self.shards]
        lengths = [np.diff(np.arange(_BAGS + 1) * len(each) // _BAGS) for each in wanted]
        request = KeyedJaggedTensor(
            list(self.shards),
            torch.from_numpy(np.concatenate(wanted)).to(self._device, torch.int64),
            lengths=torch.from_numpy(np.concatenate(lengths)).to(self._device, torch.int32),
            length_per_key=list(map(len, wanted)),
        )
        self._context = self._module.create_context()
        self._requests = self._module.input_dist(self._context, request).wait().wait()

    def asked_for(self) -> dict[str, NDArray[np.int32]]:
        """The rows of each of this rank's shards that any rank has asked for."""
        rows = {name: np.empty(0, np.int32) for name in self.shards}
        for request in self._requests:
            if names := request.keys():
                parts = request.values().cpu().split(request.length_per_key())
                rows |= {n: p.int().numpy() for n, p in zip(names, parts, strict=True)}
        return rows

    def fetch(self, rate: float) -> dict[str, Tensor]:
        """The rows that this rank asked for. FBGEMM takes the rate of their update now."""
        if rate != self._rate:
            optimizer, self._rate = self._module.fused_optimizer, rate
            for group in optimizer.param_groups:
                group["lr"] = rate / self._stretch
            optimizer.step()
        answers = self._module.compute_and_output_dist(self._context, self._requests).wait()
        self._answers = {name: answers[name].values() for name in self.shards}
        return {name: rows.detach()[:, : self._width] for name, rows in self._answers.items()}

    def send(self, gradients: Mapping[str, Tensor], share: float) -> None:
        """Each owner adds up `share` of the ranks' gradients, and updates each of its rows once."""
        factor = share * self._stretch * (self._ranks if get_gradient_division() else 1)
        padding = (0, padded(self._width) - self._width)
        torch.autograd.backward(
            list(self._answers.values()),
            [functional.pad(gradients[name] * factor, padding) for name in self._answers],
        )
