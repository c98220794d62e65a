from unittest import mock

from logs import random_events

from reclick.api.dataset import DataSet
from reclick.data.pipeline.pipeline import Pipeline


def test_a_log_of_ids_is_sampled_once_for_all_its_runs():
    data = DataSet(random_events(400).drop("time"))
    first, settings = data.prepare([])
    assert settings.negatives.count == 4
    with mock.patch.object(Pipeline, "samples_by_part", side_effect=AssertionError):
        again, _ = data.prepare([{"epochs": 2}])
    assert again.samples is first.samples
    assert again.notices is not first.notices
    other, _ = data.prepare([{"negatives.count": 2}])
    assert other.pipeline.settings.negatives.count == 2
