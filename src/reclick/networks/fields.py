"""What the networks of field interactions share. They pool a history like any other list."""

import torch
from torch import Tensor, nn

from reclick.embeddings import Lookup
from reclick.errors import InputError
from reclick.networks.base import Inputs
from reclick.networks.layout import Layout
from reclick.networks.precision import full_precision


def flat_fields(inputs: Inputs) -> Tensor:
    """(rows, layout.flat_width), from the lookup called `fields`."""
    fields, dense = inputs["fields"].flatten(1), inputs.dense
    return torch.cat([fields, dense], dim=1) if dense.shape[1] else fields


class FirstOrder(nn.Module):
    """The linear term. Its weights for IDs live in the bank, as the lookup `first_order`."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.lookup = Lookup(layout.all_fields, layout.outputs, space="first_order")
        self.dense_weights = nn.Parameter(torch.zeros(layout.dense, layout.outputs))

    def forward(self, inputs: Inputs) -> Tensor:
        with full_precision(inputs.device):
            return inputs["first_order"].sum(dim=1) + inputs.dense @ self.dense_weights


class Pairs(nn.Module):
    """Every pair i < j of fields, as the indices `left` and `right`."""

    left: Tensor
    right: Tensor

    def __init__(self, layout: Layout, network: str) -> None:
        super().__init__()
        count = len(layout.all_fields)
        if count < 2:
            raise InputError(
                f"{network} works on pairs of embedded columns, and this data has {count}. "
                "Use --model dnn."
            )
        for name, indices in zip(
            ("left", "right"), torch.triu_indices(count, count, 1), strict=True
        ):
            self.register_buffer(name, indices, persistent=False)

    def __len__(self) -> int:
        return len(self.left)
