"""Dense layers that the networks share."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from reclick.config import Widths
from reclick.networks.base import NetworkSettings

Activation = Literal["relu", "prelu", "dice", "sigmoid"]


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
        return self.layers(inputs, self.hidden).append(linear((inputs, *self.hidden)[-1], outputs))


class Dice(nn.Module):
    """A PReLU whose kink follows the data: p·x + a·(1 - p)·x, with p the sigmoid of x standardised.

    Scoring uses running statistics, so that a row's score does not depend on its batch.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(width))
        self.norm = BatchNorm(width, eps=1e-9, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.lerp(self.slope * x, x, torch.sigmoid(self.norm(x)))


class BatchNorm(nn.BatchNorm1d):
    """Batch norm that takes a batch of one row, or of none, with its running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        if len(input) > 1:
            if self.training and self.num_batches_tracked is not None:
                # A plain mean at first, or a short run would be scored with the initial values.
                self.momentum = max(0.1, 1 / (int(self.num_batches_tracked) + 1))
            return super().forward(input)
        return functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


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
    return hidden_layers(inputs, hidden, activation).append(linear((inputs, *hidden)[-1], outputs))


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Glorot weights and no initial bias, which would drown a fresh bank's small embeddings."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
