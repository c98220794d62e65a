"""FuxiCTR's own DIN and training loop, with the settings that won a search on the Amazon split.

The search chose the sizes and the L2, and left out the user ID. Its layers are not on record, so
there are two variants: the plain one, and that of BARS's DIN_amazonelectronics_x1, which takes
about twice as long. Batches are slices of tensors, which is faster than FuxiCTR's loaders.
"""

import math
import tempfile

import polars as pl
import torch
from common import Recorder, arguments, read_split
from fuxictr.features import FeatureMap
from fuxictr.pytorch.torch_utils import seed_everything
from model_zoo.LongCTR.DIN import DIN

FIELDS = ("item", "category")
PADDING, UNKNOWN = 0, 1
SETTINGS = {
    "embedding_dim": 16,
    "embedding_regularizer": 0.005,
    "dnn_hidden_units": [200, 80],
    "attention_hidden_units": [80, 40],
    "din_use_softmax": True,
    "optimizer": "adam",
    "batch_size": 1024,
    "reduce_lr_on_plateau": True,
    "early_stop_patience": 2,
    "epochs": 100,
    "seed": 0,
}
VARIANTS = {
    "plain": {
        "dnn_activations": "ReLU",
        "attention_hidden_activations": "ReLU",
        "learning_rate": 0.001,
    },
    "bars": {
        "dnn_activations": "Dice",
        "attention_hidden_activations": "Dice",
        "batch_norm": True,
        "net_dropout": 0.1,
        "attention_dropout": 0.1,
        "learning_rate": 0.0005,
    },
}


class Batches:
    """Rows as this DIN takes them: for each field, the padded history and then the candidate."""

    def __init__(self, rows: pl.DataFrame, known: dict, size: int, shuffle: bool) -> None:
        self._size, self._shuffle = size, shuffle
        self._labels = torch.tensor(rows["label"].to_numpy())
        self._ids = {field: _padded(rows, field, known[field]) for field in FIELDS}

    def __len__(self) -> int:
        return math.ceil(len(self._labels) / self._size)

    def __iter__(self):
        order = (torch.randperm if self._shuffle else torch.arange)(len(self._labels))
        for chosen in order.split(self._size):
            ids = {field: each[chosen] for field, each in self._ids.items()}
            mask = ids["item"][:, :-1] != PADDING
            yield {"label": self._labels[chosen]}, {f: i.flatten() for f, i in ids.items()}, mask


def _padded(rows: pl.DataFrame, field: str, known: pl.Series) -> torch.Tensor:
    history, codes = pl.col(f"{field}_history"), pl.int_range(2, len(known) + 2, eager=True)
    longest = rows.select(history.list.len().max()).item()
    places = [
        *(history.list.get(-n, null_on_oob=True) for n in range(longest, 0, -1)),
        pl.col(field),
    ]
    coded = (
        pl.when(ids.is_null())
        .then(PADDING)
        .otherwise(ids.replace_strict(known, codes, default=UNKNOWN))
        .alias(str(at))
        for at, ids in enumerate(places)
    )
    return torch.tensor(rows.select(coded).to_numpy(order="c"))


def main() -> None:
    given = arguments(SETTINGS, VARIANTS)
    settings, parts, recorder = given.settings, read_split(given.folder), Recorder(given)
    seed_everything(settings["seed"])
    # The L2 takes unused weights towards 0, where a CPU's arithmetic would be slow.
    torch.set_flush_denormal(True)
    train, features = parts["train"], FeatureMap("amazon", "")
    known = {
        field: pl.concat([train[field], train[f"{field}_history"].explode()]).unique().drop_nulls()
        for field in FIELDS
    }
    known = {field: ids.sort() for field, ids in known.items()}
    features.labels, features.default_emb_dim = ["label"], settings["embedding_dim"]
    for field, ids in known.items():
        table = {"vocab_size": len(ids) + 2, "padding_idx": PADDING}
        features.features[field] = {"type": "categorical", "source": "item", **table}
    batches = {
        part: Batches(rows, known, settings["batch_size"], shuffle=part == "train")
        for part, rows in parts.items()
    }

    class RecordedDIN(DIN):
        def checkpoint_and_earlystop(self, logs):
            recorder.validated(logs["AUC"])
            print(f"Epoch {self._epoch_index + 1}: validation AUC {logs['AUC']:.4f}", flush=True)
            super().checkpoint_and_earlystop(logs)

    with tempfile.TemporaryDirectory() as checkpoints:
        fixed = {"loss": "binary_crossentropy", "metrics": ["AUC"], "verbose": 0}
        model = RecordedDIN(features, model_root=checkpoints, **fixed, **settings)
        model.checkpoint = f"{checkpoints}/best"
        model.fit(batches["train"], settings["epochs"], batches["valid"])
    recorder.finish(parts["test"]["label"], model.predict(batches["test"]))


if __name__ == "__main__":
    main()
