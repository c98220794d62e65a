"""The flat input that the history networks give their last MLP."""

from torch import Tensor

from reclick.embeddings import Lookup
from reclick.embeddings.lookup import Pooling
from reclick.networks.base import Inputs
from reclick.networks.layers import MLPSettings
from reclick.networks.layout import Layout


class HeadSettings(MLPSettings):
    pooling: Pooling = "sqrt"
    """How a history becomes one vector. `sqrt` divides its sum by the root of its length."""
    products: bool = True
    """Whether the MLP also gets candidate times history, element by element."""


class FlatFeatures:
    """[fields; dense inputs; each pooled history, and its product with the candidate]"""

    def __init__(self, layout: Layout, settings: HeadSettings) -> None:
        self._histories = range(len(layout.histories))
        self._products = settings.products
        self.lookups = {"fields": Lookup(layout.fields, layout.dim)}
        self.width = layout.width(layout.fields) + layout.dense
        for at, history in enumerate(layout.histories):
            self.lookups[f"pooled{at}"] = Lookup(history.fields, layout.dim, settings.pooling)
            self.width += layout.width(history.fields) * (1 + settings.products)
            if settings.products:
                self.lookups[f"candidate{at}"] = Lookup(history.candidate, layout.dim)

    def __call__(self, inputs: Inputs) -> list[Tensor]:
        """Blocks of shape (rows, some width), which add up to `width`."""
        blocks = [inputs["fields"].flatten(1), inputs.dense]
        for at in self._histories:
            blocks.append(inputs[f"pooled{at}"].flatten(1))
            if self._products:
                blocks.append(blocks[-1] * inputs[f"candidate{at}"].flatten(1))
        return blocks
