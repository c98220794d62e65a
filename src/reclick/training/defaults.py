"""Defaults that follow from the data. The preset and the user's own settings beat them."""

from collections.abc import Mapping
from typing import Any

from reclick.data.prepare import Prepared
from reclick.data.split import TRAIN
from reclick.training.settings import TrainingSettings

_MOST_WEIGHTS = 1 << 27

IDS_ALONE = (
    "With no history, all that is learnt of a user is in the embeddings, and the negatives are new "
    "in each epoch. So the schedule is direct."
)


def defaults_for(
    prepared: Prepared, stated: TrainingSettings, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Settings by their full names. `network` is the one that the user chose, if any."""
    pipeline = prepared.pipeline
    schema, negatives = pipeline.schema, pipeline.settings.negatives
    if not schema.events or schema.sequences or not negatives.redraw:
        return {}
    rows = len(prepared.rows[TRAIN]) * (1 + negatives.count)
    defaults = {
        "schedule": "direct",
        "max_epochs": 100,
        "patience": 8,
        "batch_size": min(max(1 << (rows // 120).bit_length(), 32), 8192),
        "embeddings.dim": min(max(_MOST_WEIGHTS // sum(pipeline.encoder.sizes.values()), 16), 128),
        "embeddings.l2": 0.02,
    }
    if given.get("network.name") in (None, "deepfm"):
        # A large or fast MLP would memorise pairs, and could undo the L2 by scaling its input.
        defaults |= {"network.name": "deepfm", "network.hidden": (32, 8), "learning_rate": 0.0001}
    return defaults
