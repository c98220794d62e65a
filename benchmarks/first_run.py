"""The README's first example, cold and warm, and the fixed costs of commands, beside a revision.

    python benchmarks/first_run.py REVISION

Each command is a process of its own, timed from start to end, with no cache of prepared data. A
cold run also has no compiled kernels. The two checkouts take turns. The exit status is 1 if a
target is missed.
"""

import compileall
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from ceiling import operations_a_second
from reporting import exit_status, header, parser_for, row
from same_scores import HERE, source_of

import reclick

ROWS, ROWS_SCORED, WIDE = 20_000, 100_000, 1_000
SEEDS = 3
KERNELS = "NUMBA_CACHE_DIR"


class Done(NamedTuple):
    seconds: float
    cpu_seconds: float
    printed: dict


class Checkout(NamedTuple):
    source: Path
    folder: Path

    @classmethod
    def of(cls, source: Path, folder: Path) -> "Checkout":
        """A copy with its bytecode, as pip installs it."""
        copy = shutil.copytree(source, folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(copy, quiet=1)
        return cls(copy, folder)

    def run(self, *words: object) -> Done:
        own = {"PYTHONPATH": self.source, KERNELS: self.folder / "kernels"}
        env = os.environ | {"RECLICK_CACHE": "off"} | {k: str(v) for k, v in own.items()}
        command = [sys.executable, "-m", "reclick", *map(str, words), "--json"]
        began, before = time.perf_counter(), cpu_seconds()
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr[-3000:])
        return Done(time.perf_counter() - began, cpu_seconds() - before, json.loads(done.stdout))


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def write_files(folder: Path) -> None:
    reclick.simulate(ROWS).write_csv(folder / "clicks.csv")
    reclick.simulate(ROWS_SCORED, seed=1).write_csv(folder / "scored.csv")
    random = np.random.default_rng(0)
    columns = {
        f"f{at}": random.random(WIDE).round(4) if at % 2 else random.integers(20, size=WIDE)
        for at in range(WIDE)
    }
    pl.DataFrame(columns | {"label": random.integers(2, size=WIDE)}).write_csv(folder / "wide.csv")


def measure(
    checkouts: list[Checkout], folder: Path, first_seed: int
) -> dict[str, list[list[Done]]]:
    """For each command and checkout, its runs."""

    def train(each: Checkout, seed: int) -> Done:
        return each.run(
            "train", folder / "clicks.csv", "--seed", seed, "--out", each.folder / "model"
        )

    def predict(each: Checkout, _: int) -> Done:
        out = each.folder / "scores.csv"
        return each.run("predict", each.folder / "model", folder / "scored.csv", "--out", out)

    def inspect(each: Checkout, _: int) -> Done:
        return each.run("inspect", folder / "wide.csv")

    found = {}
    for name, command, count in (
        ("train, cold", train, 1),
        ("train, warm", train, SEEDS),
        ("predict", predict, SEEDS),
        ("inspect", inspect, SEEDS),
    ):
        turns = [[command(each, first_seed + at) for each in checkouts] for at in range(count)]
        found[name] = [list(own) for own in zip(*turns, strict=True)]
    return found


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("revision", help="a git revision, or a folder with a checkout")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_files(folder := Path(scratch))
        sources = HERE / "src", source_of(given.revision, folder)
        checkouts = [Checkout.of(each, folder / str(at)) for at, each in enumerate(sources)]
        found = measure(checkouts, folder, given.seed)
        (network,) = reclick.load(checkouts[0].folder / "model")._state.networks
    ceiling = operations_a_second("cpu") / (6 * sum(each.numel() for each in network.parameters()))

    header("Median", "This checkout", given.revision, "Ratio")
    ratios = {}
    for name, runs in found.items():
        unit = "cpu_seconds" if name == "predict" else "seconds"
        ours, theirs = (statistics.median(getattr(each, unit) for each in own) for own in runs)
        ratios[name] = ours / theirs
        row(
            f"{name}: {unit.replace('_', ' ')}",
            f"{ours:.1f}",
            f"{theirs:.1f}",
            f"{ours / theirs:.2f}",
        )
    summaries = [[each.printed for each in own] for own in found["train, warm"]]
    aucs = [[each["test"]["auc"] for each in own] for own in summaries]
    rates = [
        statistics.median(p["rows_per_second"] for each in own for p in each["passes"])
        for own in summaries
    ]
    row(
        "passes", *(statistics.median(len(each["passes"]) for each in own) for own in summaries), ""
    )
    row("rows/s", *(f"{each:,.0f}" for each in rates), f"{rates[0] / rates[1]:.1f}")
    row("test AUC by seed", *(" ".join(f"{each:.4f}" for each in own) for own in aucs), "")
    share, (ours, theirs) = rates[0] / ceiling, map(statistics.mean, aucs)
    warm, scoring = ratios["train, warm"], ratios["predict"]
    return exit_status(
        {
            f"train takes {warm:.2f} of the time, target 0.25": warm <= 0.25,
            f"its mean test AUC is {ours:.4f}, target {theirs:.4f}": ours >= theirs,
            f"its passes reach {share:.0%} of the ceiling, target 40%": share >= 0.4,
            f"predict takes {scoring:.2f} of the CPU time, target 0.5": scoring <= 0.5,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
