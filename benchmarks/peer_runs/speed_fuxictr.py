"""FuxiCTR's layers and training step. Its tables have dense gradients, and no setting for others.

Its wheel has DIN and DIEN. DNN and DeepFM are put together from its layers.
"""

import tempfile
from collections.abc import Iterable

import torch
from fuxictr.features import FeatureMap
from fuxictr.pytorch.layers import FactorizationMachine, FeatureEmbedding, MLP_Block
from fuxictr.pytorch.models import BaseModel
from model_zoo.LongCTR.DIEN import DIEN
from model_zoo.LongCTR.DIN import DIN
from speed_setup import ATTENTION, CANDIDATE, DEEPFM_HIDDEN, DIM, HIDDEN, Columns, Peer

NOTES = {
    "dnn": "no product of candidate and history",
    "din": "no pooled history beside the attention",
    "dien": "no auxiliary loss",
    "deepfm": "the same network",
}
CLIPPED_AT = 10.0


class Pooled(BaseModel):
    """An MLP on one embedding a column, and with `fm` a factorisation machine beside it."""

    def __init__(self, features: FeatureMap, hidden: list[int], fm: bool, **settings) -> None:
        super().__init__(features, **settings)
        self.embeddings = FeatureEmbedding(features, DIM)
        self.fm = FactorizationMachine(features) if fm else None
        self.mlp = MLP_Block(len(features.features) * DIM, hidden, output_dim=1)
        self.compile(settings["optimizer"], settings["loss"], 0.001)
        self.reset_parameters()
        self.model_to_device()

    def forward(self, batch: Columns) -> dict:
        ids = self.get_inputs(batch)
        fields = self.embeddings(ids)
        logits = self.mlp(fields.flatten(1))
        if self.fm is not None:
            logits = logits + self.fm(ids, fields)
        return {"y_pred": self.output_activation(logits)}


def feature_map(network: str, tables: dict[str, int]) -> FeatureMap:
    features = FeatureMap("speed", "")
    for name, rows in tables.items():
        source = "item" if name in CANDIDATE else "user"
        spec = {"type": "categorical", "source": source, "vocab_size": rows, "padding_idx": 0}
        features.features[name] = spec
    if network == "dnn":
        for name in CANDIDATE:
            features.features[f"{name}_history"] = features.features[name] | {
                "type": "sequence",
                "share_embedding": name,
                "feature_encoder": "layers.MaskedSumPooling()",
            }
    features.labels, features.default_emb_dim = ["label"], DIM
    features.num_fields = len(features.features)
    return features


def with_candidate_last(batch: Columns) -> tuple:
    """As DIN and DIEN take a batch."""
    items = {
        name: torch.cat([batch[f"{name}_history"], batch[name][:, None]], dim=1).flatten()
        for name in CANDIDATE
    }
    return {name: batch[name] for name in ("label", "user")}, items, batch["item_history"] > 0


def build(network: str, tables: dict[str, int], device: torch.device) -> Peer:
    features = feature_map(network, tables)
    settings = {
        "gpu": device.index or 0 if device.type == "cuda" else -1,
        "optimizer": "adam",
        "loss": "binary_crossentropy",
        "metrics": [],
        "verbose": 0,
        "model_root": tempfile.gettempdir(),
    }
    attending = settings | {
        "embedding_dim": DIM,
        "dnn_hidden_units": HIDDEN,
        "attention_hidden_units": ATTENTION,
        "batch_norm": False,
    }
    if network == "din":
        model = DIN(
            features, attention_hidden_activations="ReLU", din_use_softmax=True, **attending
        )
    elif network == "dien":
        attention = {"attention_type": "din_attention", "attention_activation": "ReLU"}
        model = DIEN(features, enable_sum_pooling=True, **attention, **attending)
    else:
        hidden = DEEPFM_HIDDEN if network == "deepfm" else HIDDEN
        model = Pooled(features, hidden, fm=network == "deepfm", **settings)
    # The same Adam, in the faster form that FuxiCTR's settings cannot ask for.
    model.optimizer = torch.optim.Adam(model.parameters(), fused=True)
    # `fit` would set these, and would also validate and write checkpoints.
    model._batch_index, model._max_gradient_norm = 0, CLIPPED_AT

    def own_columns(batch: Columns) -> Columns:
        return {name: batch[name] for name in ("label", *features.features)}

    def train(batches: Iterable) -> None:
        for batch in batches:
            model.train_step(batch).item()

    prepare = own_columns if isinstance(model, Pooled) else with_candidate_last
    return Peer(prepare, train, f"dense tables, fused Adam; {NOTES[network]}")
