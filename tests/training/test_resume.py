import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from folders import current
from logs import events_with_taste

from reclick.data.pipeline import event_weights
from reclick.recommendation import next_period
from reclick.training import trainer
from reclick.training.fused.stepper import FusedStepper

DROPOUT = ["--set", "network.dropout=0.2", "--batch-size", 100]
COMMANDS = {
    "early stopping": ["train", "log.csv", "--schedule", "direct", "--set", "patience=2"],
    "search": ["train", "log.csv", "--epochs", 9, "--ensemble", 2, "--set", "refit=true"],
    "events": [
        "train",
        "events.csv",
        "--model",
        "dien",
        "--history",
        3,
        "--loss",
        "smooth-auc",
        "--epochs",
        2,
    ],
    "incremental": [
        "train",
        "log.csv",
        "--schedule",
        "meda-incremental",
        "--banks",
        2,
        "--set",
        "periods=2",
    ],
}


def current_files(folder):
    return {file.name: file.read_bytes() for file in current(folder).iterdir()}


@pytest.fixture
def signalled(run, clicks, monkeypatch):
    """Runs a command that gets a signal during its n-th step."""
    clicks.head(1000).write_csv("log.csv")
    clicks[1000:1700].write_csv("next.csv")
    events_with_taste(600, users=20).write_csv("events.csv")

    def signalled(arguments, at_step, number=signal.SIGINT):
        steps = iter(range(1, 10**6))

        def counted(step):
            def take(*given):
                if next(steps) == at_step:
                    signal.raise_signal(number)
                return step(*given)

            return take

        with monkeypatch.context() as patched:
            patched.setattr(trainer, "take_step", counted(trainer.take_step))
            patched.setattr(FusedStepper, "take", counted(FusedStepper.take))
            patched.setattr(trainer, "_FEWEST_ROWS_A_RUN", 100)
            patched.setattr(trainer, "_ROWS_A_ROUND", 0)
            return run(*arguments)

    return signalled


@pytest.mark.parametrize("name", COMMANDS)
def test_a_run_that_is_stopped_again_and_again_gives_the_same_bytes(run, signalled, name):
    run(*COMMANDS[name], *DROPOUT, "--out", "unbroken")
    command = [*COMMANDS[name], *DROPOUT, "--out", "broken", "--resume"]
    stops = [signalled(command, 3), signalled(command, 5, signal.SIGTERM), signalled(command, 7)]
    assert [stop.status for stop in stops] == [130, 143, 130]
    assert "--resume" in stops[0].err
    assert "Resuming at step 4 of pass 1" in stops[1].out
    while (last := signalled(command, 29)).status:
        assert last.status == 130
    assert current_files("broken") == current_files("unbroken")
    assert not [path for path in Path("broken").glob(".*") if path.is_dir()]


@pytest.mark.parametrize(
    "more",
    [["--schedule", "meda", "--epochs", 2], ["--schedule", "meda-incremental", "--banks", 2]],
)
def test_so_does_a_catch_up_that_is_stopped_at_each_step(run, signalled, more):
    command = ["train", "log.csv", *more, "--ensemble", 2, *DROPOUT, "--loss", "bpr"]
    command += ["--set", "vocabulary.max_ids=50", "--out"]
    run(*command, "unbroken")
    stops = [signalled([*command, "broken"], 15).status]
    while stops[-1]:
        stops.append(signalled([*command, "broken", "--resume"], 1).status)
    assert stops == [130] * 6 + [0]
    assert current_files("broken") == current_files("unbroken")


@pytest.mark.parametrize(
    ("log", "more"), [("log.csv", []), ("events.csv", []), ("events.csv", ["--ensemble", 2])]
)
def test_so_does_a_search_in_compiled_steps(run, signalled, log, more, monkeypatch):
    monkeypatch.setattr(event_weights, "_FEWEST_EVENTS", 100)
    monkeypatch.setattr(next_period, "_FINALISTS", 500)
    flags = [*more, "--batch-size", 50, "--set", "max_epochs=9"]
    command = ["train", log, *flags, "--resume", "--out"]
    run(*command, "unbroken")
    stops = [signalled([*command, "broken"], 3).status]
    while stops[-1]:
        stops.append(signalled([*command, "broken"], 17 * len(stops)).status)
    assert len(stops) > 2
    assert current_files("broken") == current_files("unbroken")


@pytest.mark.parametrize("more", [[], DROPOUT], ids=["compiled", "autograd"])
def test_so_does_a_run_that_is_stopped_after_earlier_checkpoints_of_its_pass(run, signalled, more):
    command = ["train", "log.csv", *(more or ["--batch-size", 100]), "--epochs", 1, "--resume"]
    command += ["--set", "checkpoint_seconds=0", "--out"]
    run(*command, "unbroken")
    assert signalled([*command, "broken"], 4).status == 130
    assert "Resuming at step 5" in run(*command, "broken").out
    assert current_files("broken") == current_files("unbroken")


def test_so_does_an_update(run, signalled):
    run(*COMMANDS["incremental"], *DROPOUT, "--loss", "bpr", "--out", "unbroken")
    shutil.copytree("unbroken", "broken")
    before = current_files("broken")
    run("update", "unbroken", "next.csv")
    command = ["update", "broken", "next.csv", "--resume"]
    assert [signalled(command, at_step).status for at_step in (2, 6, 4)] == [130] * 3
    assert current_files("broken") == before
    assert run(*command).status == 0
    assert current_files("broken") == current_files("unbroken")


def test_a_run_goes_on_under_another_name_for_its_device(run, signalled):
    command = ["train", "log.csv", "--out", "model", "--epochs", 1, "--resume"]
    signalled([*command, "--device", "auto"], 3)
    resumed = run(*command, "--device", "cpu")
    assert (resumed.status, "Resum" in resumed.out + resumed.err) == (0, True)


def test_resuming_another_run_is_refused_by_name(run, signalled, clicks):
    command = ["train", "log.csv", "--out", "model", "--epochs", 1, "--resume"]
    signalled(command, 3)
    assert "embeddings.dim was 16 and is now 8" in run(*command, "--dim", 8).err
    clicks[1:1001].write_csv("log.csv")
    refused = run(*command)
    assert (refused.status, "the training data changed" in refused.err) == (2, True)
    assert run(*command[:-1]).status == 0


@pytest.mark.skipif(sys.platform == "win32", reason="the fault script forks")
def test_sigkill_at_seeded_moments():
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    done = subprocess.run(
        [sys.executable, script, "--kills", "4", "--rows", "4000", "--json"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["killed"] == 4
