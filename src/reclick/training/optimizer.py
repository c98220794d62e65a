"""The networks' optimiser."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam:
    """Adam in the model's own tensors, so that saving the model saves its state.

    It calls PyTorch's function, since its class imports the compiler, which takes seconds.
    """

    def __init__(self, network: nn.Module, moments: Mapping[str, Tensor]) -> None:
        self.rate = 0.0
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
