"""The baseline: DNN, DIN and DeepFM as one writes them in plain PyTorch, with sparse tables.

Histories are padded ahead of time and outside the clock, gradients of the tables are sparse, and
padding sends none. The layers are those that reclick runs in the same benchmark.
"""

from itertools import pairwise

import numpy as np
import torch
from passes import DIM, batch_size_of
from torch import Tensor, nn
from workloads import FIELDS, SIZES


def _mlp(*widths: int) -> nn.Module:
    layers = [m for pair in pairwise(widths) for m in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1))


def _table(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows + 1, width, padding_idx=0, sparse=True)
    nn.init.uniform_(table.weight[1:], -0.01, 0.01)
    return table


class WithHistories(nn.Module):
    def __init__(self, attention: bool, hidden: tuple[int, ...] = (200, 80)) -> None:
        super().__init__()
        self.tables = nn.ModuleDict({name: _table(size, DIM) for name, size in SIZES.items()})
        self.scorer = _mlp(8 * DIM, 80, 40) if attention else None
        self.head = _mlp((9 if attention else 7) * DIM, *hidden)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        names = ("item", "category")
        query = torch.cat([self.tables[name](batch[name]) for name in names], dim=1)
        past = torch.cat([self.tables[name](batch[f"{name}_history"]) for name in names], dim=2)
        pooled = past.sum(dim=1)
        blocks = [self.tables["user"](batch["user"]), query, pooled, query * pooled]
        if self.scorer is not None:
            each = query[:, None].expand_as(past)
            scores = self.scorer(torch.cat([each, past, each - past, each * past], dim=2))
            scores = scores.squeeze(2).masked_fill(batch["item_history"] == 0, -1e9)
            blocks.append(torch.bmm(scores.softmax(dim=1)[:, None], past).squeeze(1))
        return self.head(torch.cat(blocks, dim=1))


class DeepFM(nn.Module):
    """All the fields lie in one table, which is faster than a table each."""

    def __init__(self, sizes: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("firsts", torch.from_numpy(sizes.cumsum() - sizes))
        self.table, self.first_order = _table(sizes.sum(), DIM), _table(sizes.sum(), 1)
        self.deep = _mlp(FIELDS * DIM, 400, 400, 400)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        ids = batch["fields"] + self.firsts
        fields = self.table(ids)
        pairs = (fields.sum(dim=1).square() - fields.square().sum(dim=1)).sum(dim=1, keepdim=True)
        return self.first_order(ids).sum(dim=1) + pairs / 2 + self.deep(fields.flatten(1))


class PlainTrainer:
    def __init__(self, network: str, arrays: dict[str, np.ndarray], device: str) -> None:
        model = DeepFM(arrays["sizes"]) if network == "deepfm" else WithHistories(network == "din")
        self.model = model.to(device)
        self.optimizer = torch.optim.Adagrad(self.model.parameters(), lr=0.01)
        self.labels = torch.from_numpy(arrays["labels"])[:, None].to(device)
        self.ids = {
            name: torch.from_numpy(values).long().to(device)
            for name, values in arrays.items()
            if name != "labels" and not name.startswith("sizes")
        }
        self.batch_size = batch_size_of(network)

    def run_pass(self) -> None:
        order = torch.randperm(len(self.labels), device=self.labels.device)
        for rows in order.split(self.batch_size):
            logits = self.model({name: ids[rows] for name, ids in self.ids.items()})
            loss = nn.functional.binary_cross_entropy_with_logits(logits, self.labels[rows])
            self.optimizer.zero_grad()
            loss.backward()
            with torch.sparse.check_sparse_tensor_invariants(False):
                self.optimizer.step()
