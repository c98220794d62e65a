"""A network and a loss of your own. Import this file, or pass it to any command:

reclick train LOG --out MODEL --plugin own_network.py --model fwfm --loss focal
"""

import torch

from reclick import losses, networks


@networks.register("fwfm")
class FieldWeightedFM(networks.Network):
    """A factorisation machine that learns how much each pair of fields matters."""

    def __init__(self, layout, settings):
        super().__init__(layout, settings)
        # No nn.Embedding: the tables live in a bank, which MEDA resets.
        fields = layout.all_fields
        self.lookups["fields"] = networks.Lookup(fields, layout.dim)
        self.lookups["linear"] = networks.Lookup(fields, layout.outputs, space="first_order")
        self.pairs = torch.nn.Linear(len(fields) ** 2 + layout.dense, layout.outputs)

    def forward(self, inputs):
        fields = inputs["fields"]  # (rows, fields, dim)
        products = (fields @ fields.transpose(1, 2)).triu(1).flatten(1)
        weighted = self.pairs(torch.cat([products, inputs.dense], dim=1))
        return networks.Output(weighted + inputs["linear"].sum(dim=1))


@losses.register("focal")
class Focal(losses.Loss):
    """Log loss that counts easy rows less."""

    class Settings(losses.LossSettings):
        gamma: float = 2.0

    # Its logits are no log-odds, so they are calibrated on the validation rows.
    defaults = {"calibration.method": "platt"}  # noqa: RUF012

    def __call__(self, outputs, targets):
        each = torch.nn.functional.binary_cross_entropy_with_logits(
            outputs, targets.labels, reduction="none"
        )
        return (
            targets.weights[:, None] * (1 - torch.exp(-each)) ** self.settings.gamma * each
        ).mean()
