"""Deciding whether a run's scores need calibrating, and what they will then mean."""

import math
from dataclasses import dataclass, replace

import numpy as np

from reclick.data.prepare import Prepared
from reclick.data.samples import Samples
from reclick.data.split import TRAIN, VALID
from reclick.errors import InputError
from reclick.losses.base import Meaning
from reclick.model.calibration import Calibration, CalibrationSettings

_ONLY_A_RANKING = "Scores are only a ranking, not click probabilities:"


@dataclass(frozen=True)
class CalibrationPlan:
    start: Calibration
    refit: bool
    """Whether it is fitted on the validation rows after each pass."""


def plan_calibration(
    prepared: Prepared, trains_for: Meaning, settings: CalibrationSettings
) -> CalibrationPlan:
    if trains_for == "value":
        if settings.method == "platt" or settings.negative_rate < 1:
            raise InputError("Calibration is for clicks, not for values. Drop its settings.")
        return CalibrationPlan(Calibration(meaning="value"), refit=False)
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
    start = Calibration(
        intercept=math.log(settings.negative_rate), meaning=meaning, note=note.strip()
    )
    return CalibrationPlan(start, refit)


def with_negatives_restored(prepared: Prepared, rate: float) -> Prepared:
    """Weight the negatives of each held-out part that was down-sampled as the training rows were.

    A part is taken to be so if its odds of a click are nearer to theirs than to the full log's.
    """
    samples = dict(prepared.samples)
    for part, held_out in prepared.samples.items():
        if part == TRAIN or rate == 1:
            continue
        name = "validation" if part == VALID else "test"
        if (
            prepared.rows[part].needs_negatives
            or _odds(held_out) > _odds(samples[TRAIN]) * rate**0.5
        ):
            restored = np.where(held_out.labels[:, 0] > 0, 1, 1 / rate).astype(np.float32)
            samples[part] = replace(held_out, weights=held_out.weights * restored)
            prepared.notices.note(
                f"The {name} rows look down-sampled too, so their negatives weigh {1 / rate:g}."
            )
        else:
            prepared.notices.note(
                f"The {name} rows look complete, so they are measured as they are."
            )
    return replace(prepared, samples=samples)


def _odds(samples: Samples) -> float:
    positives = float(samples.weights @ samples.labels[:, 0])
    return positives / max(float(samples.weights.sum()) - positives, 1.0)
