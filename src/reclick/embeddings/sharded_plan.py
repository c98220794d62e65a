"""Which rank holds which rows of which table. TorchRec's planner decides."""

import logging
import os
from functools import cache
from typing import Any

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from torch import nn
from torchrec import EmbeddingCollection, EmbeddingConfig
from torchrec.distributed.embedding import EmbeddingCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology
from torchrec.distributed.planner.proposers import GreedyProposer, UniformProposer
from torchrec.distributed.planner.storage_reservations import FixedPercentageStorageReservation
from torchrec.distributed.planner.types import PlannerError
from torchrec.distributed.types import ShardingEnv
from torchrec.optim import RowWiseAdagrad

from reclick.embeddings.settings import ADAGRAD_EPSILON
from reclick.errors import InputError
from reclick.ranks.group import Group

Shapes = tuple[tuple[int, int], ...]
"""The rows and the width of each table."""

# A table that is copied to every rank gets no fused optimiser, and one cut by columns would have a
# row-wise Adagrad state for each piece.
SHARDINGS = ["table_wise", "row_wise"]

_OPTIMIZERS = {
    "rowwise-adagrad": (EmbOptimType.EXACT_ROWWISE_ADAGRAD, RowWiseAdagrad),
    "adagrad": (EmbOptimType.EXACT_ADAGRAD, torch.optim.Adagrad),
}
_ADVISE_DEVELOPERS = ("torchrec.distributed.planner.types", "torch.fx._symbolic_trace")
"""Loggers whose warnings are about TorchRec's own interfaces, and of no use to a user."""
_SHARE_OF_MEMORY = 0.5
"""What the tables may take of a rank's. Writing a checkpoint takes as much again."""


def padded(width: int) -> int:
    """FBGEMM takes only multiples of 4, so first-order weights ride in a table of that width."""
    return -(-width // 4) * 4


def table_name(place: int) -> str:
    """TorchRec makes attributes of its names, and a column may be called anything."""
    return f"table{place}"


def sharded(shapes: Shapes, optimizer: str, device: torch.device, ranks: Group) -> dict[int, Any]:
    """For each width, a sharded EmbeddingCollection of those tables, all zero."""
    for name in _ADVISE_DEVELOPERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    if device.type == "cuda":
        device = torch.device("cuda", torch.cuda.current_device())
    plan = ranks.by_first(lambda: _plan(shapes, optimizer, device, ranks.count))
    env, sharder = ShardingEnv.from_process_group(ranks.channel(device)), _sharder(optimizer)
    return {
        int(width): sharder.shard(module, plan.get_plan_for_module(width), env, device)
        for width, module in _unsharded(shapes).items()
    }


def _unsharded(shapes: Shapes) -> nn.ModuleDict:
    by_width: dict[str, list[EmbeddingConfig]] = {}
    for place, (rows, width) in enumerate(shapes):
        name = table_name(place)
        by_width.setdefault(str(width), []).append(
            EmbeddingConfig(rows, padded(width), name, feature_names=[name], init_fn=nn.init.zeros_)
        )
    meta = torch.device("meta")
    return nn.ModuleDict({w: EmbeddingCollection(each, meta) for w, each in by_width.items()})


def _sharder(optimizer: str) -> Any:
    fused = {"optimizer": _OPTIMIZERS[optimizer][0], "eps": ADAGRAD_EPSILON}
    return EmbeddingCollectionSharder(fused)


@cache
def _plan(shapes: Shapes, optimizer: str, device: torch.device, ranks: int) -> Any:
    """Every machine is taken to be like this one."""
    neighbours = int(os.environ["LOCAL_WORLD_SIZE"])
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // neighbours
    room = {"ddr_cap": int(memory * _SHARE_OF_MEMORY)}
    if device.type == "cuda":
        room["hbm_cap"] = torch.cuda.get_device_properties(device).total_memory
    planner = EmbeddingShardingPlanner(
        Topology(ranks, device.type, local_world_size=neighbours, **room),
        storage_reservation=FixedPercentageStorageReservation(0.2),
        proposer=[GreedyProposer(), UniformProposer()],
        constraints={
            # Cut by rows, a table of very few would leave some rank an empty shard.
            table_name(place): ParameterConstraints(
                SHARDINGS if rows >= ranks**2 else ["table_wise"], compute_kernels=["fused"]
            )
            for place, (rows, _) in enumerate(shapes)
        },
        debug=False,
    )
    modules = _unsharded(shapes)
    for table in modules.parameters():
        # Only by this does the planner count the optimiser's state.
        vars(table)["_optimizer_classes"] = [_OPTIMIZERS[optimizer][1]]
    try:
        return planner.plan(modules, [_sharder(optimizer)])
    except PlannerError as error:
        weights = sum(4 * rows * padded(width) for rows, width in shapes)
        raise InputError(
            f"The tables ({weights / 1e9:.1f} GB and their optimiser's state) do not fit {ranks} "
            f"ranks with {room.get('hbm_cap', room['ddr_cap']) / 1e9:.1f} GB for them each. "
            "Add machines, or lower --dim or vocabulary.max_ids."
        ) from error
