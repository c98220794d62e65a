"""Binary cross-entropy, or log loss."""

from torch import Tensor
from torch.nn import functional

from reclick.losses.base import Loss, LossSettings, Targets


def bce(outputs: Tensor, targets: Targets) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        outputs, targets.labels, weight=targets.weights[:, None]
    )


class BCE(Loss[LossSettings]):
    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        return bce(outputs, targets)
