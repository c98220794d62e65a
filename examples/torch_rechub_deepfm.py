"""MEDA and Smooth-AUC on torch-rechub's DeepFM, in a plain PyTorch loop.

pip install torch-rechub
python examples/torch_rechub_deepfm.py
"""

import torch
from torch.utils.data import DataLoader
from torch_rechub.basic.features import SparseFeature
from torch_rechub.models.ranking import DeepFM

import reclick
from reclick.metrics import auc
from reclick.nn import EmbeddingBanks, EmbeddingReset, SmoothAUCLoss, UserBatchSampler

FIELDS = ("user", "item", "category")
BATCH_SIZE = 256


def new_model(log):
    torch.manual_seed(0)
    features = [SparseFeature(name, int(log[name].max()) + 1, embed_dim=8) for name in FIELDS]
    model = DeepFM(features, features, {"dims": [32, 16]})
    return model, torch.optim.Adam(model.parameters(), lr=0.01)


def bce(scores, labels, users):
    return torch.nn.functional.binary_cross_entropy(scores, labels.float())


def train_one_pass(model, optimizer, rows, batches=None, loss=bce):
    model.train()
    for at in batches or torch.randperm(len(rows["label"])).split(BATCH_SIZE):
        batch = {name: column[at] for name, column in rows.items()}
        optimizer.zero_grad()
        loss(model(batch), batch["label"], batch["user"]).backward()
        optimizer.step()


def direct(model, optimizer, rows, epochs):
    for _ in range(epochs):
        train_one_pass(model, optimizer, rows)


def meda(model, optimizer, rows, epochs):
    embeddings = EmbeddingReset(model, optimizer)
    for _ in range(epochs):
        embeddings.reset()
        train_one_pass(model, optimizer, rows)


def meda_with_smooth_auc(model, optimizer, rows, epochs):
    embeddings = EmbeddingReset(model, optimizer)
    sampler = UserBatchSampler(rows["user"], BATCH_SIZE)
    batches = DataLoader(range(len(rows["user"])), batch_sampler=sampler)
    for _ in range(epochs):
        embeddings.reset()
        train_one_pass(model, optimizer, rows, batches, SmoothAUCLoss(tau=0.1))


def incremental_meda(model, optimizer, rows, epochs):
    banks = EmbeddingBanks(model, optimizer, k=epochs)
    for at in torch.arange(len(rows["label"])).chunk(2):
        period = {name: column[at] for name, column in rows.items()}
        for _ in banks:
            train_one_pass(model, optimizer, period)


def main(rows=60_000, epochs=5):
    simulated = reclick.simulate(rows, users=rows // 8, items=rows // 20)
    log = {name: simulated[name].to_torch().long() for name in (*FIELDS, "label")}
    cut = rows * 4 // 5
    train, test = (
        {name: column[span] for name, column in log.items()}
        for span in (slice(cut), slice(cut, None))
    )
    recipes = {
        "direct": direct,
        "MEDA": meda,
        "MEDA with Smooth-AUC": meda_with_smooth_auc,
        "incremental MEDA": incremental_meda,
    }
    aucs = {}
    for name, recipe in recipes.items():
        model, optimizer = new_model(log)
        recipe(model, optimizer, train, epochs)
        with torch.no_grad():
            aucs[name] = auc(test["label"].numpy(), model.eval()(test).numpy())
        print(f"{name:<22}test AUC {aucs[name]:.4f}")
    return aucs


if __name__ == "__main__":
    main()
