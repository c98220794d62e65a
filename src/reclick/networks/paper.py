"""What `--preset paper` sets. docs/training.md says which values the papers leave open."""

from typing import Any

_SHARED: dict[str, Any] = {
    "learning_rate": 0.001,
    "cooldown": 0,
    "embeddings.l2": 0,
    "embeddings.optimizer": "adam",
}

MEDA_PAPER = _SHARED | {
    "schedule": "meda",
    "batch_size": 512,
    "embeddings.dim": 16,
    "embeddings.init": "glorot",
    "negatives.redraw": False,
    "network.hidden": (200, 80),
}
MEDA_PAPER_WITH_HISTORIES = MEDA_PAPER | {"network.pooling": "sum", "network.newest": ()}
MEDA_PAPER_WITH_ATTENTION = MEDA_PAPER_WITH_HISTORIES | {"network.attention_activation": "sigmoid"}

# The rates and the L2 were tuned on validation rows; the paper does not give its own.
SMOOTH_AUC_PAPER = _SHARED | {
    "schedule": "direct",
    "batch_size": 8192,
    "embeddings.dim": 8,
    "embeddings.init": "normal",
    "embeddings.init_scale": 0.01,
    "embeddings.learning_rate": 0.03,
    "embeddings.l2": 0.01,
    "negatives.redraw": True,
    "network.hidden": (32, 8),
    "network.batch_norm": False,
}
