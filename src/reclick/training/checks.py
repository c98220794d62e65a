"""What can be known to go wrong before the first pass."""

import numpy as np

from reclick.data.batching import count_users
from reclick.data.prepare import Prepared
from reclick.data.split import TRAIN, VALID
from reclick.errors import InputError
from reclick.model.parts import Parts
from reclick.training.settings import TrainingSettings


def check_run(parts: Parts, prepared: Prepared, settings: TrainingSettings) -> None:
    if parts.loss.meaning == "ranking":
        _check_users(parts.settings.loss.name, prepared)
    if settings.epochs and parts.loss.is_warming_up(settings.epochs):
        raise InputError(
            f"All {settings.epochs} epochs would be warm-up. "
            "Raise --epochs, or lower loss.bce_warmup."
        )
    valid = prepared.samples.get(VALID)
    if valid is None:
        if settings.epochs is None and settings.schedule != "meda-incremental":
            prepared.notices.warn(
                "With no validation rows, one pass is trained, and nothing checks it."
            )
        return
    # Whether a metric is defined does not depend on the scores.
    if reason := parts.measure(valid, np.full(len(valid), 0.5))["undefined"].get(settings.metric):
        raise InputError(
            f"{settings.metric} cannot pick the best pass: on the validation rows it is undefined, "
            f"because {reason}. Choose another --metric, or other validation rows."
        )


def _check_users(loss: str, prepared: Prepared) -> None:
    train = prepared.samples[TRAIN]
    if train.users is None:
        raise InputError(
            f"{loss} compares the rows of each user, and this data has no user column. "
            "Name one with --user (a request or query ID will do), or use --loss bce."
        )
    if train.sampler is not None:
        return
    mixed, one_class = count_users(train.users, train.positive)
    if not mixed:
        raise InputError(
            f"{loss} compares the rows of each user, and no user has both classes. "
            "Name another column with --user, or use --loss bce."
        )
    if one_class:
        prepared.notices.note(
            f"{loss} skips {one_class:,} of {mixed + one_class:,} users, whose rows have one class."
        )
