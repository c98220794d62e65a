"""What stands behind a model's metrics: intervals, slices and curves."""

from collections.abc import Mapping, Sequence
from typing import Any

from reclick import arrays
from reclick.arrays import Indices
from reclick.data import Pipeline, Samples
from reclick.evaluation.outcomes import together
from reclick.evaluation.slices import (
    Slicing,
    by_frequency,
    by_small_columns,
    main_id_columns,
)
from reclick.metrics import Metrics, summary
from reclick.metrics.assessment import assess, assess_slice
from reclick.metrics.bootstrap import Floats
from reclick.metrics.curves import curves
from reclick.metrics.truth import Truth

_MOST_ROWS_PLOTTED = 300_000


def truth_of(samples: Samples, pipeline: Pipeline, outcome: int = 0) -> Truth:
    samples = samples.of_outcome(outcome)
    return Truth(
        samples.labels[:, 0], samples.weights, samples.users, samples.groups,
        pipeline.schema.is_real(outcome), samples.impressions, samples.items is not None,
    )  # fmt: skip


def measure(pipeline: Pipeline, samples: Samples, scores: Floats, outcome: int = 0) -> Metrics:
    return summary.measure(truth_of(samples, pipeline, outcome), scores) | sampling_of(samples)


def sampling_of(samples: Samples) -> Metrics:
    """Marks metrics against sampled negatives, which are far higher than the catalogue's."""
    return {} if samples.items is None else {"sampled_negatives": True}


def assess_outcomes(pipeline: Pipeline, samples: Samples, scores: Sequence[Floats]) -> Metrics:
    """Each of several outcomes' metrics with their intervals, and their mean. Else nothing."""
    if not pipeline.schema.outcomes:
        return {}
    each = [assess(truth_of(samples, pipeline, at), own) for at, own in enumerate(scores)]
    found = together(pipeline, samples, [metrics | sampling_of(samples) for metrics in each])
    return {key: found[key] for key in ("outcomes", "mean")}


def digests(
    pipeline: Pipeline, held_out: Mapping[str, tuple[Samples, Sequence[Floats]]]
) -> dict[str, Any]:
    """What a report needs of the held-out rows, small enough to be saved with the model.

    Each part has its intervals. The test rows, or else the validation rows, have the rest.
    """
    found = {}
    for name, (samples, each) in held_out.items():
        truth, scores = truth_of(samples, pipeline), each[0]
        found[name] = {"resampled": truth.unit, "intervals": assess(truth, scores)["intervals"]}
        found[name] |= assess_outcomes(pipeline, samples, each)
        if name == "test" or "test" not in held_out:
            rows = truth.at_most(_MOST_ROWS_PLOTTED)
            slicings = [
                *(by_frequency(pipeline, samples, c) for c in main_id_columns(pipeline)),
                *by_small_columns(pipeline, samples),
            ]
            found[name] |= plots(truth, scores)
            found[name]["slices"] = slices(slicings, truth, scores, among=rows)
    return found


def plots(truth: Truth, scores: Floats) -> dict[str, Any]:
    rows = truth.at_most(_MOST_ROWS_PLOTTED)
    found = curves(truth.take(rows, with_lists=False), scores[rows])
    return {"rows_plotted": len(rows), "curves": found}


def slices(
    slicings: Sequence[Slicing],
    truth: Truth,
    scores: Floats,
    rival: Floats | None = None,
    among: Indices | None = None,
    with_lists: bool = False,
) -> list[dict[str, Any]]:
    def rows_of(codes: Indices, code: int) -> Indices:
        return arrays.where(codes == code) if among is None else among[codes[among] == code]

    return [
        {
            "column": each.column,
            "by": each.by,
            "slices": [
                {"name": name, **assess_slice(truth, scores, rival, rows, with_lists)}
                for code, name in enumerate(each.names)
                if len(rows := rows_of(each.codes, code))
            ],
        }
        for each in slicings
    ]
