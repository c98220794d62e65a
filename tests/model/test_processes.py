"""Models that share a folder with other writers, or a process that forks or is killed."""

import errno
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from logs import FEW_STEPS, NO_SPLIT

import reclick
from reclick import InputError
from reclick.model.folder import locked
from reclick.model.storage import Scratch

fcntl = pytest.importorskip("fcntl")


@pytest.fixture
def folder(clicks, tmp_path):
    settings = NO_SPLIT | {"keep_versions": 1}
    options = {"schedule": "meda-incremental", "banks": 2, **FEW_STEPS}
    reclick.train(clicks.head(2000), settings=settings, **options).save(tmp_path / "model")
    return tmp_path / "model"


def update(folder, rows):
    newer = reclick.load(folder)
    newer.update(rows)
    newer.save(folder)
    return newer


def test_an_older_model_does_not_undo_an_update_and_can_be_saved_elsewhere(folder, clicks):
    older, fresh = reclick.load(folder), reclick.load(folder)
    fresh.update(clicks.tail(500))
    newer = update(folder, clicks.slice(2000, 1000))
    with pytest.raises(InputError, match="saving would undo that"):
        older.save(folder)
    np.testing.assert_array_equal(reclick.load(folder).predict(clicks), newer.predict(clicks))
    older.save(folder.with_name("copy"))
    copy = update(folder.with_name("copy"), clicks.tail(500))
    np.testing.assert_array_equal(copy.predict(clicks), fresh.predict(clicks))


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(code, model, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", flock)
    model.save(tmp_path)
    with (
        locked(tmp_path),
        ThreadPoolExecutor() as other,
        pytest.raises(InputError, match=r"If none is running, delete .*\.writer"),
    ):
        other.submit(model.save, tmp_path).result()
    model.save(tmp_path)


def test_the_scratch_of_a_killed_process_is_removed_and_a_living_one_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    program = (
        "import os; from reclick.model.storage import Scratch; "
        "(scratch := Scratch()).folder(); os.kill(os.getpid(), 15)"
    )
    living = Scratch()
    own = living.folder()
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGTERM
    assert len(list(tmp_path.glob(".scratch-*/"))) == 2
    Scratch().folder()
    assert sorted(tmp_path.glob(".scratch-*")) == [own, own.with_name(own.name + ".reclick")]


def test_a_fork_fails_at_once_unless_it_came_first(folder, clicks):
    program = f"""
import os, reclick
row, path = {clicks.row(0, named=True)!r}, {str(folder)!r}
def fork(work):
    if not os.fork():
        try:
            work()
            print("worked", flush=True)
        except reclick.ReclickError as error:
            print("spawn" in str(error), flush=True)
        os._exit(0)
    os.wait()
load = reclick.load
fork(lambda: load(path).predict([row]))
model = load(path)
fork(lambda: model.rank(row, [{{}}]))
fork(lambda: model.predict([row]))
fork(lambda: load(path))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.stdout.split() == [b"worked", b"True", b"True", b"True"]
