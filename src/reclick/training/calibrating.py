"""Deciding whether a run's scores need calibrating, and what they will then mean."""

import math
from dataclasses import replace

import numpy as np

from reclick.data import TRAIN, VALID, Prepared, Samples
from reclick.errors import InputError
from reclick.losses.base import Meaning
from reclick.model.calibration import Calibration, CalibrationSettings

_ONLY_A_RANKING = "Scores are only a ranking, not click probabilities:"


def plan_calibration(
    prepared: Prepared, trains_for: Meaning, settings: CalibrationSettings
) -> Calibration:
    if trains_for == "value":
        if settings.method == "platt" or settings.negative_rate < 1:
            raise InputError("Calibration is for clicks, not for values. Drop its settings.")
        return Calibration(meaning="value")
    valid, sampled = prepared.rows.get(VALID), prepared.rows[TRAIN].needs_negatives
    needed = sampled or trains_for == "ranking"
    wanted = settings.method == "platt" or needed or settings.negative_rate < 1
    refit = wanted and settings.method != "none" and valid is not None

    meaning: Meaning = "probability"
    note = ""
    if valid is not None and refit and not valid.needs_negatives:
        note = "Scores are calibrated to the click rate of the validation rows."
    elif needed:
        meaning = "ranking"
        cause = "the negatives were sampled" if sampled else "a ranking loss was not calibrated"
        note = f"{_ONLY_A_RANKING} {cause}."
    if settings.negative_rate < 1:
        note += (
            f" They are corrected for keeping {100 * settings.negative_rate:g}% of the negatives."
        )
    return Calibration(
        intercept=math.log(settings.negative_rate), refit=refit, meaning=meaning, note=note.strip()
    )


def with_negatives_restored(held_out: Samples, train: Samples, rate: float) -> Samples:
    """Weight up the negatives of held-out rows, if they were down-sampled as training's were.

    They are taken to be so if their odds of a click are nearer to those than to the full log's.
    """
    is_sampled = held_out.items is not None
    if rate == 1 or not (is_sampled or _odds(held_out) > _odds(train) * rate**0.5):
        return held_out
    restored = np.where(held_out.positive, 1, 1 / rate).astype(np.float32)
    return replace(held_out, weights=held_out.weights * restored)


def _odds(samples: Samples) -> float:
    positives = float(samples.weights @ samples.labels[:, 0])
    return positives / max(float(samples.weights.sum()) - positives, 1.0)
