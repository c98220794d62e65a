"""A search's trials on spare cores, against the same search in turn."""

import signal
import threading
import time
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

    def noted(self, ahead, *given):
        plans.append(ahead.plan)
        return wait_for(self, ahead, *given)

    monkeypatch.setattr(SideBySide, "expect", patiently)
    monkeypatch.setattr(SideBySide, "wait_for", noted)
    return plans


def train(*data, settings=(), **given):
    """A first pass that compiles its kernels must not come near the time for a checkpoint."""
    return reclick.train(*data, settings={"checkpoint_seconds": 1e6, **dict(settings)}, **given)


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
    together = train(**data, settings=settings)
    taken_over = len(adopted)
    with mock.patch.object(side_by_side, "_MOST_ROWS", 0):
        in_turn = train(**data, settings=settings)
    assert 0 < taken_over == len(adopted)
    assert files_of(together, tmp_path / "a") == files_of(in_turn, tmp_path / "b")


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "din"},
        {"schedule": "meda"},
        {"epochs": 2},
        {"network.hidden": "1024,512", "batch_size": 400},
        {"checkpoint_seconds": 1e-6},
        {"epochs": None, "max_minutes": 10},
    ],
)
def test_other_runs_stay_on_their_own_thread(clicks, settings):
    with mock.patch.object(side_by_side, "Crew") as crew:
        train(clicks.head(500), settings={"epochs": 8} | settings)
    assert not crew.called


def test_a_display_is_told_the_rows_that_are_left(clicks, adopted):
    told = []

    class Counting(RunDisplay):
        def pass_finished(self, result, is_best):
            told.append((self._rows, self._done))

    train(clicks.head(2000), progress=Counting(None))
    # The third pass had ended before it was asked for.
    assert told[:3] == [(1600, 1600), (1600, 1600), (1, 1)]
    assert all(rows == done for rows, done in told)


def test_a_signal_does_not_wait_for_a_pass_on_another_thread(clicks, tmp_path):
    begun, given_up, wait_for = threading.Event(), [], SideBySide.wait_for

    def endless(self, ahead, start):
        begun.set()
        ends = time.monotonic() + 60
        while ahead.is_wanted and time.monotonic() < ends:
            time.sleep(0.01)
        given_up.append(not ahead.is_wanted)

    def signalled(*given):
        signal.raise_signal(signal.SIGINT)
        return wait_for(*given)

    rows, folder = clicks.head(2000), tmp_path / "stopped"
    with (
        mock.patch.multiple(SideBySide, _train=endless, wait_for=signalled),
        pytest.raises(Interrupted),
    ):
        train(rows, checkpoints=folder, callback=lambda _: begun.wait(60))
    assert set(given_up) == {True}
    resumed = train(rows, checkpoints=folder, resume=True)
    assert files_of(resumed, folder) == files_of(train(rows), tmp_path / "whole")


def test_a_failure_on_another_thread_is_raised_at_its_own_pass(clicks, adopted):
    ended = []
    with (
        mock.patch.object(SideBySide, "_train", side_effect=TrainingError("It broke.")),
        pytest.raises(TrainingError, match="It broke"),
    ):
        train(clicks.head(2000), callback=lambda result: ended.append(result["trial"]))
    assert ended == ["meda", "meda"]
