"""Dense layers that the networks share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from reclick.config import Widths
from reclick.kernels.lanes import HAS_AVX2, IS_AMD
from reclick.kernels.mlp import fused_mlp
from reclick.kernels.stack import can_fuse
from reclick.networks.base import NetworkSettings
from reclick.networks.precision import bfloat16_pays, full_precision, is_mixed

Activation = Literal["relu", "prelu", "dice", "sigmoid"]

_FEWEST_ROWS_TO_FUSE = 64
KERNEL_IS_FASTER = HAS_AVX2 and (IS_AMD or not torch.backends.mkl.is_available())
"""Elsewhere PyTorch's matrix products win: MKL's on Intel's chips, and the system's on Apple's."""


class MLPSettings(NetworkSettings):
    hidden: Widths = (200, 80)
    """The widths of the hidden layers."""
    activation: Activation = "relu"
    """What follows each hidden layer."""
    batch_norm: bool = False
    """Whether batch norm comes before each activation."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of each hidden layer's units that training drops."""

    def layers(self, inputs: int, hidden: Sequence[int]) -> nn.Sequential:
        return hidden_layers(inputs, hidden, self.activation, self.batch_norm, self.dropout)

    def mlp(self, inputs: int, outputs: int) -> nn.Sequential:
        """(rows, inputs) -> (rows, outputs), with no activation at the end."""
        return MLP(*self.layers(inputs, self.hidden), linear((inputs, *self.hidden)[-1], outputs))


class MLP(nn.Sequential):
    """Layers that end in a linear one. On a CPU, plain ones can run as one kernel."""

    def forward(self, input: Tensor) -> Tensor:
        if HAS_AVX2 and can_fuse(input) and input.dim() == 2 and len(input) >= _FEWEST_ROWS_TO_FUSE:
            parameters, sigmoid = plain_layers(list(self))
            if parameters and can_fuse(*parameters):
                if bfloat16_pays(len(input), parameters):
                    with torch.autocast("cpu", torch.bfloat16):
                        return self._with_exact_end(input)
                # The kernel rounds every row alike, so equal rows get equal scores.
                if KERNEL_IS_FASTER or not torch.is_grad_enabled():
                    return fused_mlp(input, parameters, sigmoid)
        if is_mixed(input.device):
            return self._with_exact_end(input)
        output: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return output

    def _with_exact_end(self, values: Tensor) -> Tensor:
        """The last layer is in float32, so that a logit keeps its digits."""
        *hidden, last = self
        for layer in hidden:
            values = layer(values)
        with full_precision(values.device):
            output: Tensor = last(values.float())
        return output


def plain_layers(layers: list[nn.Module]) -> tuple[list[Tensor], bool]:
    """Weights and biases, if ReLUs alone or sigmoids alone stand between linear layers; and which.

    A layer with a hook must really be called, so it is not plain.
    """
    linears, between = layers[::2], {type(layer) for layer in layers[1::2]}
    if (
        len(layers) % 2 == 0
        or between not in ({nn.ReLU}, {nn.Sigmoid}, set())
        or any(type(layer) is not nn.Linear or layer.bias is None for layer in linears)
        or any(each._forward_hooks or each._forward_pre_hooks for each in layers)
    ):
        return [], False
    parameters: list[Any] = [each for layer in linears for each in (layer.weight, layer.bias)]
    return parameters, nn.Sigmoid in between


class Dice(nn.Module):
    """A PReLU whose kink follows the data: p·x + a·(1 - p)·x, with p the sigmoid of x standardised.

    Scoring uses running statistics, so that a row's score does not depend on its batch.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(width))
        self.norm = BatchNorm(width, eps=1e-9, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.slope.dtype)
        return torch.lerp(self.slope * x, x, torch.sigmoid(self.norm(x)))


class BatchNorm(nn.BatchNorm1d):
    """Batch norm that takes a batch of one row, or of none, with its running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
        assert mean is not None and variance is not None and count is not None  # noqa: PT018
        if not self.training or len(input) <= 1:
            return functional.batch_norm(
                input, mean, variance, self.weight, self.bias, eps=self.eps
            )
        now = torch.zeros_like(mean), torch.zeros_like(variance)
        output = functional.batch_norm(input, *now, self.weight, self.bias, True, 1.0, self.eps)
        # A plain mean at first, or a short run would be scored with the initial values.
        share = count.add_(1).to(mean.dtype).reciprocal().clamp(min=0.1)
        mean.lerp_(now[0], share)
        variance.lerp_(now[1], share)
        return output


ACTIVATIONS: dict[Activation, Callable[[int], nn.Module]] = {
    "relu": lambda _: nn.ReLU(inplace=True),
    "prelu": lambda width: nn.PReLU(width, init=0.1),
    "dice": Dice,
    "sigmoid": lambda _: nn.Sigmoid(),
}


def hidden_layers(
    inputs: int,
    hidden: Sequence[int],
    activation: Activation,
    batch_norm: bool = False,
    dropout: float = 0.0,
) -> nn.Sequential:
    layers = nn.Sequential()
    for width in hidden:
        layers.append(linear(inputs, width))
        if batch_norm:
            layers.append(BatchNorm(width))
        layers.append(ACTIVATIONS[activation](width))
        if dropout:
            layers.append(nn.Dropout(dropout))
        inputs = width
    return layers


def mlp(inputs: int, hidden: Sequence[int], outputs: int, activation: Activation) -> nn.Sequential:
    return MLP(*hidden_layers(inputs, hidden, activation), linear((inputs, *hidden)[-1], outputs))


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Glorot weights and no initial bias, which would drown a fresh bank's small embeddings."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
