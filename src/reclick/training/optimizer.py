"""The networks' optimiser."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from reclick.ranks import Ranks


class Adam:
    """Adam in the model's own tensors, so that saving the model saves its state.

    It calls PyTorch's function, since its class imports the compiler, which takes seconds.
    """

    def __init__(self, network: nn.Module, moments: Mapping[str, Tensor]) -> None:
        self.rate: float | Tensor = 0.0
        """A graph reads it from the device."""
        self._weights = dict(network.named_parameters())
        self._moments = moments

    def zero_grad(self) -> None:
        for weights in self._weights.values():
            weights.grad = None

    @torch.no_grad()
    def step(self) -> None:
        grads = {name: w.grad for name, w in self._weights.items() if w.grad is not None}
        means, squares, steps = (
            [self._moments[f"{name}/{key}"] for name in grads]
            for key in ("exp_avg", "exp_avg_sq", "step")
        )
        weights: list[Tensor] = [self._weights[name] for name in grads]
        adam(
            weights, list(grads.values()), means, squares, [], steps,
            fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=self.rate, weight_decay=0.0,
            eps=1e-8, maximize=False,
        )  # fmt: skip


class ReplicatedAdam(Adam):
    """Under torchrun each rank has a copy of the network, and all take the same steps.

    The gradient is that of the whole batch, of which this rank has had `share`.
    """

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
