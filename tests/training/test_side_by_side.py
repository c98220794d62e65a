"""A search's trials on spare cores, against the same search in turn."""

import signal
import threading
from concurrent.futures import wait
from unittest import mock

import pytest
import torch
from folders import current
from logs import events_with_taste, item_table

import reclick
from reclick.display.run import RunDisplay
from reclick.errors import Interrupted, TrainingError
from reclick.kernels.crew import Crew
from reclick.kernels.lanes import HAS_AVX2
from reclick.training import side_by_side
from reclick.training.side_by_side import SideBySide

pytestmark = pytest.mark.skipif(not HAS_AVX2, reason="The compiled steps need AVX2.")


@pytest.fixture(autouse=True)
def three_threads():
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)
    assert not [each for each in threading.enumerate() if each.name.startswith("reclick-crew")]
    assert Crew.at_work() is None


@pytest.fixture
def adopted(monkeypatch):
    """The passes that were taken over. The first others are waited for, so that some surely are."""
    plans, expect, wait_for = [], SideBySide.expect, SideBySide.wait_for

    def patiently(self, *given):
        own = expect(self, *given)
        if not plans:
            wait([each.end for each in self._expected[:1]], timeout=60)
        return own

    def noted(self, ahead, rows_trained):
        plans.append(ahead.plan)
        return wait_for(self, ahead, rows_trained)

    monkeypatch.setattr(SideBySide, "expect", patiently)
    monkeypatch.setattr(SideBySide, "wait_for", noted)
    return plans


def files_of(model, folder):
    model.save(folder)
    return {file.name: file.read_bytes() for file in current(folder).iterdir()}


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        ("rows", {}),
        ("rows", {"epochs": 9, "ensemble": 2, "refit": True}),
        ("rows", {"loss": "smooth-auc"}),
        ("rows", {"model": "deepfm", "epochs": 8}),
        ("events", {}),
    ],
)
def test_the_model_has_the_bytes_of_a_search_in_turn(clicks, adopted, tmp_path, log, settings):
    data = {"data": clicks.head(2000)}
    if log == "events":
        data = {"data": events_with_taste(2000), "join": item_table()}
    together = reclick.train(**data, settings=settings)
    taken_over = len(adopted)
    with mock.patch.object(side_by_side, "_MOST_ROWS", 0):
        in_turn = reclick.train(**data, settings=settings)
    assert 0 < taken_over == len(adopted)
    assert files_of(together, tmp_path / "a") == files_of(in_turn, tmp_path / "b")


@pytest.mark.parametrize(
    "settings", [{"model": "din"}, {"schedule": "meda"}, {"checkpoint_seconds": 0}, {"epochs": 2}]
)
def test_other_runs_stay_on_their_own_thread(clicks, settings):
    with mock.patch.object(side_by_side, "Crew") as crew:
        reclick.train(clicks.head(500), settings={"epochs": 8} | settings)
    assert not crew.called


def test_a_display_is_told_every_row_of_every_pass(clicks, adopted):
    told = []

    class Counting(RunDisplay):
        def pass_finished(self, result, is_best):
            told.append((self._rows, self._done, result.rows))

    reclick.train(clicks.head(2000), progress=Counting(None))
    assert adopted
    assert set(told) == {(1600, 1600, 1600)}


def test_a_stopped_search_resumes_to_the_same_bytes(clicks, adopted, tmp_path):
    def stop(result):
        if result["number"] == 3:
            signal.raise_signal(signal.SIGINT)

    rows, folder = clicks.head(2000), tmp_path / "stopped"
    with pytest.raises(Interrupted):
        reclick.train(rows, checkpoints=folder, callback=stop)
    assert adopted
    resumed = reclick.train(rows, checkpoints=folder, resume=True)
    assert files_of(resumed, folder) == files_of(reclick.train(rows), tmp_path / "whole")


def test_a_failure_on_another_thread_is_raised_at_its_own_pass(clicks, adopted):
    ended = []
    with (
        mock.patch.object(SideBySide, "_train", side_effect=TrainingError("It broke.")),
        pytest.raises(TrainingError, match="It broke"),
    ):
        reclick.train(clicks.head(2000), callback=lambda result: ended.append(result["trial"]))
    assert ended == ["meda", "meda"]
