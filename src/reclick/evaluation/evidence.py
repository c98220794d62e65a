"""What stands behind a model's metrics: intervals, slices and curves."""

from collections.abc import Mapping, Sequence
from typing import Any

from reclick import arrays
from reclick.arrays import Indices
from reclick.data import Pipeline, Samples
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


def truth_of(samples: Samples, pipeline: Pipeline) -> Truth:
    lists = samples.users, samples.groups
    facts = pipeline.schema.real_labels, samples.impressions, samples.items is not None
    return Truth(samples.labels[:, 0], samples.weights, *lists, *facts)


def measure(pipeline: Pipeline, samples: Samples, scores: Floats) -> Metrics:
    return summary.measure(truth_of(samples, pipeline), scores) | sampling_of(samples)


def sampling_of(samples: Samples) -> Metrics:
    """Marks metrics against sampled negatives, which are far higher than the catalogue's."""
    return {} if samples.items is None else {"sampled_negatives": True}


def digests(pipeline: Pipeline, held_out: Mapping[str, tuple[Samples, Floats]]) -> dict[str, Any]:
    """What a report needs of the held-out rows, small enough to be saved with the model.

    Each part has its intervals. The test rows, or else the validation rows, have the rest.
    """
    found = {}
    for name, (samples, scores) in held_out.items():
        truth = truth_of(samples, pipeline)
        found[name] = {"resampled": truth.unit, "intervals": assess(truth, scores)["intervals"]}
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
