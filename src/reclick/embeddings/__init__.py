"""Banks: the embedding tables, which no network owns."""

from collections.abc import Iterable, Mapping

import torch

from reclick.embeddings.bank import Bank
from reclick.embeddings.lookup import Field, Lookup
from reclick.embeddings.numba_bank import NumbaBank
from reclick.embeddings.settings import EmbeddingSettings
from reclick.embeddings.torch_bank import TorchBank
from reclick.kernels import gpu
from reclick.ranks import ALONE, Ranks

__all__ = ["Bank", "EmbeddingSettings", "Field", "Lookup", "NumbaBank", "TorchBank", "create_bank"]


def create_bank(
    lookups: Iterable[Lookup],
    sizes: Mapping[str, int],
    settings: EmbeddingSettings,
    device: torch.device,
    ranks: Ranks = ALONE,
) -> Bank:
    """The fastest bank for `device`, with the tables that `lookups` read, all zero."""
    if ranks.is_job:
        from reclick.embeddings.sharded_bank import ShardedBank  # TorchRec is an extra.

        return ShardedBank(lookups, sizes, settings, device, ranks)
    if settings.engine == "auto" and gpu.runs_on(device):
        from reclick.embeddings.triton_bank import TritonBank

        return TritonBank(lookups, sizes, settings, device)
    on_numba = device.type == "cpu" and settings.engine == "auto"
    return (NumbaBank if on_numba else TorchBank)(lookups, sizes, settings, device)
