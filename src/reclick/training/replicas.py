"""The network under torchrun: each rank has a copy, and all take the same steps."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from reclick.ranks import Ranks
from reclick.training.optimizer import Adam


class ReplicatedAdam(Adam):
    """Steps by the gradient of the whole batch, of which this rank has had `share`."""

    def __init__(self, network: nn.Module, moments: Mapping[str, Tensor], ranks: Ranks) -> None:
        super().__init__(network, moments)
        self.share = 1.0
        self._ranks, self._parameters = ranks, list(network.parameters())
        self._statistics = [
            buffer
            for name, buffer in network.named_buffers()
            if name.endswith(("running_mean", "running_var"))
        ]

    @torch.no_grad()
    def step(self) -> None:
        # A layer may have had no gradient on some ranks, as when all their histories are empty.
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        used = grads[0].new_tensor([p.grad is not None for p in self._parameters])
        own = [*grads, *self._statistics, used]
        flat = self._ranks.add_up(torch.cat([each.flatten() for each in own]).mul_(self.share))
        means = flat.split([each.numel() for each in own])
        for weights, mean, is_used in zip(
            self._parameters, means, means[-1].tolist(), strict=False
        ):
            weights.grad = mean.view_as(weights) if is_used else None
        for buffer, mean in zip(self._statistics, means[len(grads) : -1], strict=True):
            buffer.copy_(mean)
        super().step()
