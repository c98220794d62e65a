"""TorchRec's tables under DistributedModelParallel, so that FBGEMM fuses their optimiser.

TorchRec leaves the network to its user. These have the layers that reclick runs.
"""

import itertools
import os
from collections.abc import Iterable

import torch
from speed_setup import (
    ATTENTION,
    CANDIDATE,
    DEEPFM_HIDDEN,
    DIM,
    HIDDEN,
    Columns,
    Peer,
    UnsupportedError,
)
from torch import Tensor, distributed, nn
from torchrec import (
    EmbeddingBagCollection,
    EmbeddingBagConfig,
    EmbeddingCollection,
    EmbeddingConfig,
    KeyedJaggedTensor,
)
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology
from torchrec.optim import RowWiseAdagrad
from torchrec.optim.apply_optimizer_in_backward import apply_optimizer_in_backward

META = torch.device("meta")
# FBGEMM wants a multiple of 4, and one table is faster than a second for the first-order weight.
WITH_FIRST_ORDER = DIM + 4


def mlp(inputs: int, hidden: list[int]) -> nn.Module:
    layers = nn.Sequential()
    for sizes in itertools.pairwise([inputs, *hidden]):
        layers.extend([nn.Linear(*sizes), nn.ReLU(inplace=True)])
    return layers.append(nn.Linear(hidden[-1], 1))


def configs(kind: type, tables: dict[str, int], width: int = DIM) -> list:
    return [
        kind(
            name=name,
            num_embeddings=rows,
            embedding_dim=width,
            feature_names=[name, f"{name}_history"] if name in CANDIDATE else [name],
        )
        for name, rows in tables.items()
    ]


class DNN(nn.Module):
    def __init__(self, tables: dict[str, int]) -> None:
        super().__init__()
        self.tables = EmbeddingBagCollection(configs(EmbeddingBagConfig, tables), device=META)
        self.head = mlp(7 * DIM, HIDDEN)

    def forward(self, ids: KeyedJaggedTensor) -> Tensor:
        found = self.tables(ids).wait().to_dict()
        products = [found[name] * found[f"{name}_history"] for name in CANDIDATE]
        return self.head(torch.cat([*found.values(), *products], dim=1))


class DIN(nn.Module):
    """On the jagged histories, with no padding."""

    def __init__(self, tables: dict[str, int]) -> None:
        super().__init__()
        self.tables = EmbeddingCollection(configs(EmbeddingConfig, tables), device=META)
        self.scorer, self.head = mlp(8 * DIM, ATTENTION), mlp(9 * DIM, HIDDEN)

    def forward(self, ids: KeyedJaggedTensor) -> Tensor:
        found = self.tables(ids).wait()
        query = torch.cat([found[name].values() for name in CANDIDATE], dim=1)
        past = torch.cat([found[f"{name}_history"].values() for name in CANDIDATE], dim=1)
        owner = torch.repeat_interleave(found["item_history"].lengths(), output_size=len(past))

        def by_row(values: Tensor) -> Tensor:
            return values.new_zeros(len(query), values.shape[1]).index_add_(0, owner.long(), values)

        each, pooled = query.index_select(0, owner), by_row(past)
        powers = self.scorer(torch.cat([each, past, each - past, each * past], dim=1)).exp()
        attended = by_row(powers * past) / (by_row(powers) + 1e-30)
        blocks = [found["user"].values(), query, pooled, query * pooled, attended]
        return self.head(torch.cat(blocks, dim=1))


class DeepFM(nn.Module):
    def __init__(self, tables: dict[str, int]) -> None:
        super().__init__()
        own = configs(EmbeddingBagConfig, tables, WITH_FIRST_ORDER)
        self.tables = EmbeddingBagCollection(own, device=META)
        self.head = mlp(len(tables) * DIM, DEEPFM_HIDDEN)

    def forward(self, ids: KeyedJaggedTensor) -> Tensor:
        found = self.tables(ids).wait().values().unflatten(1, (-1, WITH_FIRST_ORDER))
        fields, first_order, _ = found.split([DIM, 1, WITH_FIRST_ORDER - DIM - 1], dim=2)
        fields = fields.contiguous()
        pairs = (fields.sum(dim=1).square() - fields.square().sum(dim=1)).sum(dim=1, keepdim=True)
        return first_order.sum(dim=1) + pairs / 2 + self.head(fields.flatten(1))


NETWORKS = {"dnn": DNN, "din": DIN, "deepfm": DeepFM}


def sharded(model: nn.Module, tables: Iterable[str], device: torch.device) -> nn.Module:
    """On one rank. Left to itself, the planner may give a small table the dense kernel."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=distributed.HashStore(), rank=0, world_size=1)
    apply_optimizer_in_backward(RowWiseAdagrad, model.tables.parameters(), {"lr": 0.01})
    fused = ParameterConstraints(sharding_types=["table_wise"], compute_kernels=["fused"])
    planner = EmbeddingShardingPlanner(
        Topology(world_size=1, compute_device=device.type), constraints=dict.fromkeys(tables, fused)
    )
    plan = planner.collective_plan(model)
    return DistributedModelParallel(model, device=device, plan=plan, init_data_parallel=False)


def build(network: str, tables: dict[str, int], device: torch.device) -> Peer:
    if network not in NETWORKS:
        raise UnsupportedError("TorchRec has no DIEN, and no recurrence over jagged tensors")
    plain = NETWORKS[network](tables)
    dense = [layer.to(device) for name, layer in plain.named_children() if name != "tables"]
    optimizer = torch.optim.Adam(nn.ModuleList(dense).parameters(), fused=True)
    keys = [name for each in configs(EmbeddingConfig, tables) for name in each.feature_names]
    model = sharded(plain, tables, device)

    def prepare(batch: Columns) -> tuple[KeyedJaggedTensor, Tensor]:
        columns = [batch[key].reshape(len(batch["label"]), -1) for key in keys]
        values = torch.cat([column[column > 0] for column in columns]).long()
        lengths = torch.cat([(column > 0).sum(dim=1) for column in columns])
        return KeyedJaggedTensor.from_lengths_sync(keys, values, lengths), batch["label"][:, None]

    def train(batches: Iterable) -> None:
        for ids, labels in batches:
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(model(ids), labels).backward()
            optimizer.step()

    return Peer(prepare, train, "fused row-wise Adagrad; the same network")
