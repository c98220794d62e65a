"""FinalMLP: two MLPs, gated by the user and by the item, and fused bilinearly."""

from typing import Self

import torch
from pydantic import Field as Limits
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from reclick.config import Widths
from reclick.embeddings import Field, Lookup
from reclick.networks.base import Inputs, Network, Output
from reclick.networks.fields import flat_fields
from reclick.networks.layers import MLPSettings, linear, mlp
from reclick.networks.layout import Layout
from reclick.networks.paper import MEDA_PAPER
from reclick.networks.precision import full_precision


class FinalMLPSettings(MLPSettings):
    second_hidden: Widths = Limits((128,), min_length=1)
    """The widths of the second stream; `hidden` gives the first."""
    gate_hidden: Widths = (64,)
    """The widths of each gate's MLP."""
    heads: PositiveInt = 8
    """Into how many chunks fusion cuts each stream."""

    @model_validator(mode="after")
    def _heads_divide_both_streams(self) -> Self:
        if not self.hidden or self.hidden[-1] % self.heads or self.second_hidden[-1] % self.heads:
            raise ValueError("network.heads must divide the last width of each stream")
        return self


class Gate(nn.Module):
    """Scales each input by 0 to 2, from one field with a table of its own, or a learned vector."""

    def __init__(self, layout: Layout, context: Field | None, hidden: Widths) -> None:
        super().__init__()
        self.lookup = Lookup((context,) if context else (), layout.dim, space="gate")
        self.vector = nn.Parameter(0.01 * torch.randn(layout.dim))
        self.logits = mlp(layout.dim, hidden, layout.flat_width, "relu")

    def forward(self, flat: Tensor, context: Tensor) -> Tensor:
        return 2 * flat * torch.sigmoid(self.logits(self.vector + context.sum(dim=1)))


class Fusion(nn.Module):
    def __init__(self, first: int, second: int, heads: int, outputs: int) -> None:
        super().__init__()
        self.linear = linear(first + second, outputs)
        self.blocks = nn.Parameter(torch.zeros(heads, first // heads, second // heads, outputs))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        left, right = (stream.unflatten(1, (len(self.blocks), -1)) for stream in (first, second))
        halfway = torch.einsum("bhi,hijo->bhjo", left, self.blocks)
        bilinear: Tensor = (halfway * right[..., None]).sum(dim=(1, 2))
        return bilinear.add(self.linear(torch.cat([first, second], dim=1)))


class FinalMLP(Network[FinalMLPSettings]):
    Settings = FinalMLPSettings
    paper = MEDA_PAPER

    def __init__(self, layout: Layout, settings: FinalMLPSettings) -> None:
        super().__init__(layout, settings)
        gates = [Gate(layout, field, settings.gate_hidden) for field in (layout.user, layout.item)]
        self.lookups["fields"] = Lookup(layout.all_fields, layout.dim)
        self.lookups |= {f"context{at}": gate.lookup for at, gate in enumerate(gates)}
        self.gates = nn.ModuleList(gates)
        widths = (settings.hidden, settings.second_hidden)
        self.streams = nn.ModuleList(settings.layers(layout.flat_width, each) for each in widths)
        self.fusion = Fusion(widths[0][-1], widths[1][-1], settings.heads, layout.outputs)

    def forward(self, inputs: Inputs) -> Output:
        flat = flat_fields(inputs)
        streams = [self.streams[at](self.gates[at](flat, inputs[f"context{at}"])) for at in (0, 1)]
        with full_precision(inputs.device):
            return Output(self.fusion(*(each.float() for each in streams)))
