"""torch-rechub's models and trainer. Our initialiser gives its tables sparse gradients."""

import torch
from speed_setup import ATTENTION, CANDIDATE, DEEPFM_HIDDEN, DIM, HIDDEN, Columns, Peer
from torch import nn
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIEN, DIN, DeepFM, WideDeep
from torch_rechub.trainers import CTRTrainer

NOTES = {
    "dnn": "WideDeep with one wide field, as it has no DNN",
    "din": "an attention for each field, and Dice in the head",
    "dien": "GRUs for each field, bilinear attention, an auxiliary loss with no MLP, and Dice",
    "deepfm": "no first-order tables",
}


def sparse_table(rows: int, width: int, padding_idx: int) -> nn.Embedding:
    table = nn.Embedding(rows, width, padding_idx, sparse=True)
    nn.init.normal_(table.weight[1:], std=0.01)
    return table


def model_for(network: str, tables: dict[str, int]) -> nn.Module:
    fields = [
        SparseFeature(name, rows, DIM, padding_idx=0, initializer=sparse_table)
        for name, rows in tables.items()
    ]
    if network == "deepfm":
        return DeepFM(fields, fields, {"dims": DEEPFM_HIDDEN})

    def lists(kind: str, pooling: str = "concat") -> list[SequenceFeature]:
        return [
            SequenceFeature(f"{name}_{kind}", tables[name], DIM, pooling, name, padding_idx=0)
            for name in CANDIDATE
        ]

    user, candidate, head = fields[:1], fields[1:], {"dims": HIDDEN}
    if network == "dnn":
        return WideDeep(fields[-1:], fields + lists("history", "sum"), head)
    if network == "din":
        attention = {"dims": ATTENTION, "activation": "relu", "use_softmax": True}
        return DIN(user, lists("history"), candidate, head, attention)
    return DIEN(user, lists("history"), lists("negatives"), candidate, head)


def build(network: str, tables: dict[str, int], device: torch.device) -> Peer:
    model, has_second_loss = model_for(network, tables).to(device), network == "dien"
    torch.sparse.check_sparse_tensor_invariants.disable()
    trainer = CTRTrainer(
        model, torch.optim.Adagrad, {"lr": 0.01}, device=device, loss_mode=not has_second_loss
    )

    def prepare(batch: Columns) -> tuple:
        if has_second_loss:
            batch = batch | {f"{n}_negatives": batch[f"{n}_history"].roll(1, 0) for n in CANDIDATE}
        return batch, batch["label"]

    note = f"sparse Adagrad; its MLPs always have batch norm; {NOTES[network]}"
    return Peer(prepare, trainer.train_one_epoch, note)
