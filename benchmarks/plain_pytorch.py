"""The baseline: DNN and DIN as one writes them in plain PyTorch, at its best settings.

Histories are padded ahead of time and outside the clock, gradients of the tables are sparse, and
padding sends none. The layers are those that reclick runs in the same benchmark.
"""

import numpy as np
import torch
from torch import Tensor, nn
from workloads import LONGEST_HISTORY, SIZES

from reclick.data.samples import Samples


def padded(samples: Samples) -> dict[str, Tensor]:
    batch = samples.batch(np.arange(len(samples)))
    tensors = {"label": torch.from_numpy(batch.labels)}
    for name, (values, offsets) in batch.ids.items():
        if offsets is not None:
            matrix = np.zeros((batch.size, LONGEST_HISTORY), np.int32)
            matrix[np.arange(LONGEST_HISTORY) < np.diff(offsets)[:, None]] = values
            values = matrix
        tensors[name] = torch.from_numpy(values).long()
    return tensors


def _mlp(inputs: int, first: int, second: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, first),
        nn.ReLU(inplace=True),
        nn.Linear(first, second),
        nn.ReLU(inplace=True),
        nn.Linear(second, 1),
    )


class PlainModel(nn.Module):
    def __init__(self, attention: bool, dim: int) -> None:
        super().__init__()
        self.tables = nn.ModuleDict(
            {
                n: nn.Embedding(size + 1, dim, padding_idx=0, sparse=True)
                for n, size in SIZES.items()
            }
        )
        for table in self.tables.values():
            nn.init.uniform_(table.weight[1:], -0.01, 0.01)
        self.scorer = _mlp(8 * dim, 80, 40) if attention else None
        self.head = _mlp((9 if attention else 7) * dim, 200, 80)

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


class PlainTrainer:
    def __init__(self, network: str, samples: Samples, dim: int, batch_size: int) -> None:
        self.model = PlainModel(attention=network == "din", dim=dim)
        self.optimizer = torch.optim.Adagrad(self.model.parameters(), lr=0.01)
        self.tensors = padded(samples)
        self.batch_size = batch_size

    def run_pass(self) -> None:
        for rows in torch.randperm(len(self.tensors["label"])).split(self.batch_size):
            batch = {name: tensor[rows] for name, tensor in self.tensors.items()}
            loss = nn.functional.binary_cross_entropy_with_logits(self.model(batch), batch["label"])
            self.optimizer.zero_grad()
            loss.backward()
            with torch.sparse.check_sparse_tensor_invariants(False):
                self.optimizer.step()
