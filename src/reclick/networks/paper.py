"""What `--preset paper` sets. docs/training.md says which values the papers leave open."""

from typing import Any

_SHARED: dict[str, Any] = {
    "batch_size": 512,
    "learning_rate": 0.001,
    "cooldown": 0,
    "embeddings.optimizer": "adam",
}

MEDA_PAPER = _SHARED | {
    "embeddings.dim": 16,
    "embeddings.init": "glorot",
    "negatives.redraw": False,
    "network.hidden": (200, 80),
}
MEDA_PAPER_WITH_HISTORIES = MEDA_PAPER | {"network.pooling": "sum"}
MEDA_PAPER_WITH_ATTENTION = MEDA_PAPER_WITH_HISTORIES | {"network.attention_activation": "sigmoid"}

SMOOTH_AUC_PAPER = _SHARED | {
    "embeddings.dim": 8,
    "embeddings.init": "normal",
    "embeddings.init_scale": 0.01,
    "negatives.redraw": True,
    "network.hidden": (32, 8),
}
