"""What stands behind a model's metrics: intervals, slices and curves."""

from reclick.data.pipeline import Pipeline
from reclick.data.samples import Samples
from reclick.metrics.truth import Truth


def truth_of(samples: Samples, pipeline: Pipeline) -> Truth:
    lists = samples.users, samples.groups
    return Truth(samples.labels[:, 0], samples.weights, *lists, pipeline.schema.real_labels)
