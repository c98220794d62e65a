"""SIGKILL at random moments of `train` and `update`.

    python benchmarks/faults.py [--kills 100]

After each kill the folder must open, and score as the old or the new model does. The same command
with --resume must then give the bytes of an unbroken run. The commands to kill are forked from a
server that has done the imports, so every kill lands in real work. Every other one is aimed at the
final save. One more process does all the scoring and resuming.
"""

import argparse
import io
import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import cache
from pathlib import Path

import reclick

_SECONDS_OF_A_SAVE = 0.06
_SMALL = ["--batch-size", "256", "--set", "checkpoint_seconds=0.02", "--set", "periods=2"]
COMMANDS = {
    "train": ["train", "second.csv", "--out", "model", "--epochs", "3", *_SMALL],
    "update": ["update", "model", "second.csv", *_SMALL],
}
FIRST = ["train", "first.csv", "--out", "old", "--schedule", "meda-incremental", "--banks", "3"]
SCORE = ["predict", "model", "first.csv", "--out", "scores.csv"]


def command_line(folder: Path, arguments: list[str]) -> None:
    import torch

    from reclick import cli

    torch.set_num_threads(1)
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with redirect_stderr(io.StringIO()) as said:
        status = cli.run(arguments)
    if status:
        raise RuntimeError(f"reclick {' '.join(arguments)}: {said.getvalue()}")


@cache
def survivor() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1)


def finish(folder: Path, arguments: list[str]) -> None:
    survivor().submit(command_line, folder, arguments).result()


def run(
    folder: Path, arguments: list[str], kill_after: float | None = None, saving: bool = False
) -> bool:
    """Whether the command came to its end. With `saving`, the clock starts when the save does."""
    process = multiprocessing.Process(target=command_line, args=(folder, arguments))
    process.start()
    while saving and process.is_alive() and not any(folder.glob("model/versions/.draft-*")):
        time.sleep(0.001)
    process.join(kill_after)
    process.kill()
    process.join()
    if process.exitcode > 0:
        raise SystemExit(f"reclick {' '.join(arguments)} failed")
    return process.exitcode == 0


def current_files(model: Path) -> dict[str, bytes]:
    version = model / "versions" / (model / "CURRENT").read_text().strip()
    return {file.name: file.read_bytes() for file in version.iterdir()}


def back_to_the_old_model(folder: Path) -> None:
    shutil.rmtree(folder / "model", ignore_errors=True)
    shutil.copytree(folder / "old", folder / "model")


def scores(folder: Path) -> bytes:
    finish(folder, SCORE)
    return (folder / "scores.csv").read_bytes()


def kill_at_random(folder: Path, name: str, kills: int, chance: random.Random) -> Counter:
    back_to_the_old_model(folder)
    old, began = scores(folder), time.perf_counter()
    run(folder, COMMANDS[name])
    seconds = time.perf_counter() - began
    new, unbroken = scores(folder), current_files(folder / "model")
    tally = Counter()
    while tally["killed"] < kills:
        back_to_the_old_model(folder)
        saving = tally["killed"] % 2 == 1
        delay = chance.uniform(0, _SECONDS_OF_A_SAVE if saving else seconds)
        if run(folder, COMMANDS[name], delay, saving):
            continue
        tally["killed"] += 1
        tally["had a checkpoint"] += (folder / "model" / ".checkpoint" / "CURRENT").exists()
        tally[
            {old: "opened as old", new: "opened as new"}.get(scores(folder), "FAILED to open")
        ] += 1
        finish(folder, [*COMMANDS[name], "--resume"])
        tally[
            "resumed the same"
            if current_files(folder / "model") == unbroken
            else "FAILED to resume"
        ] += 1
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--rows", type=int, default=10_000, help="in each of two periods")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["reclick.api", "reclick.cli"])
    chance, tally = random.Random(arguments.seed), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder, log = Path(scratch), reclick.simulate(2 * arguments.rows).drop("true_probability")
        log.head(arguments.rows).write_csv(folder / "first.csv")
        log.tail(arguments.rows).write_csv(folder / "second.csv")
        finish(folder, FIRST)
        for name, kills in zip(
            COMMANDS, (arguments.kills // 2, -(-arguments.kills // 2)), strict=True
        ):
            tally += kill_at_random(folder, name, kills, chance)
    print(
        json.dumps(tally)
        if arguments.json
        else "\n".join(f"{n:>4} {what}" for what, n in tally.items())
    )
    return int(any(what.startswith("FAILED") for what in tally))


if __name__ == "__main__":
    sys.exit(main())
