"""Time and memory of a whole run at the scale of the MEDA paper's Taobao log, from CSV.

    python benchmarks/scale.py FOLDER
    python benchmarks/scale.py FOLDER --preparation

FOLDER gets the logs, which later runs reuse, and for a while a cache and a model: 25 GB in all.
The smaller log is a sample of the larger one's users, so their histories are equally long.
With --preparation, only the larger is read, with signals and without, and trained for 300 steps.
Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from reporting import exit_status, header, row

EVENTS_A_USER, ITEMS, CATEGORIES = 89, 4_160_000, 9_407
START, DAYS = 1_511_539_200, 9
USERS_A_BLOCK, WARM_UP_EVENTS = 25_000, 100_000
PREPARE, MEMORY = "to the first step, s", "peak anonymous memory, GB"
ROWS_SCORED, FIRST_STEPS = 1_000_000, 300
STARTS = {"without signals": False, "with signals": True}

MOST_MINUTES_TO_PREPARE, MOST_GB = 10, 6
SECOND_RUN_SHARE = 0.25
MOST_COST_OF_SIGNALS = 2
NOISE = 1.1


def simulate(events: int, path: Path) -> None:
    """By user and time, as Taobao's is. Users favour three categories, and come back to items."""
    random = np.random.default_rng(0)
    edges = np.unique((ITEMS * np.linspace(0, 1, CATEGORIES + 1) ** 2).astype(np.int64))
    names, sizes = random.permutation(ITEMS) + 1, np.diff(edges)
    category_of = np.repeat(np.arange(len(sizes)), sizes)
    users, draft = events // EVENTS_A_USER, path.with_suffix(".part")
    with draft.open("wb") as file:
        for first in range(0, users, USERS_A_BLOCK):
            count = min(USERS_A_BLOCK, users - first)
            rows = (first + count) * events // users - first * events // users
            eagerness = random.lognormal(0, 0.8, count)
            lengths = 1 + random.multinomial(rows - count, eagerness / eagerness.sum())
            user = np.repeat(np.arange(count), lengths)
            favourites = category_of[random.integers(ITEMS, size=(count, 3))]
            category = np.where(
                random.random(rows) < 0.6,
                favourites[user, random.integers(3, size=rows)],
                category_of[random.integers(ITEMS, size=rows)],
            )
            item = edges[category] + (sizes[category] * random.random(rows) ** 4).astype(np.int64)
            again = np.flatnonzero((random.random(rows - 1) < 0.15) & (user[1:] == user[:-1]))
            item[again + 1] = item[again]
            seconds = DAYS * 86_400
            moments = np.sort(user * seconds + random.integers(seconds, size=rows)) % seconds
            block = {"user": first + user + 1, "item": names[item], "category": category_of[item]}
            pl.DataFrame(block | {"time": START + moments}).write_csv(
                file, include_header=not first
            )
    draft.replace(path)


def child(task: str, log: Path, model: Path) -> None:
    """What `reclick train` or `reclick predict` does, with a line of JSON as each phase ends."""
    import reclick
    from reclick.display.run import RunDisplay

    def end(phase: str, **facts: object) -> None:
        print(json.dumps({"phase": phase, **facts}), flush=True)

    class Phases(RunDisplay):
        """Catching up comes after the first pass, and counts as part of the phase after it."""

        rows = done = steps = 0

        def pass_started(self, number: int, planned: int | None, rows: int) -> None:
            self.rows = self.rows or rows

        def rows_trained(self, rows: int) -> None:
            self.done, self.steps = self.done + rows, self.steps + 1
            if self.steps == 1:
                # Only now, so that whatever is built when it is first read counts too.
                end("prepare")
                if task == "again":
                    os._exit(0)
            if task in STARTS and (self.steps == FIRST_STEPS or self.done == self.rows):
                end("steps", rows=self.done)
                os._exit(0)
            if self.done == self.rows:
                end("pass", rows=self.rows)
            elif self.done < self.rows and self.done % 10_000_000 < rows:
                print(f"    {self.done / self.rows:.0%} of the pass", file=sys.stderr, flush=True)

    if task == "predict":
        loaded = reclick.load(model)
        end("load")
        loaded.predict(pl.scan_csv(log).head(ROWS_SCORED).collect())
        return end("predict")
    options = {"history": 100, "model": "dnn", "schedule": "meda", "epochs": 1}
    options["settings"] = {"signals": STARTS.get(task, True)}
    trained = reclick.train(log, checkpoints=model, progress=Phases(None), **options)
    ids = {column["name"]: column["ids"] for column in trained.summary["data"]["columns"]}
    end("measure", auc=trained.summary["valid"]["auc"], users=ids["user"], items=ids["item"])
    trained.save(model)
    return end("save")


@dataclass
class Measured:
    seconds: dict[str, float] = field(default_factory=dict)
    gb: dict[str, float] = field(default_factory=dict)
    """The peak of each phase."""
    facts: dict[str, float] = field(default_factory=dict)


def anonymous_gb(process: int) -> float:
    """Shared memory counts too, since it is no more on a disk than anonymous memory is."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    kinds = ("RssAnon", "RssShmem", "VmSwap")
    return sum(int(line.split()[1]) for line in lines if line.startswith(kinds)) * 1024 / 1e9


def watch(task: str, log: Path, work: Path) -> Measured:
    command = [sys.executable, __file__, str(work / "model"), "--child", task, str(log)]
    environment = os.environ | {"RECLICK_CACHE": str(work / "cache")}
    measured, samples, began = Measured(), [0.0], time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:

        def sample() -> None:
            while process.poll() is None:
                samples.append(anonymous_gb(process.pid))
                time.sleep(0.02)

        (sampler := threading.Thread(target=sample)).start()
        for line in process.stdout:
            facts, now = json.loads(line), time.perf_counter()
            phase = facts.pop("phase")
            measured.seconds[phase], measured.gb[phase] = now - began, max(samples)
            measured.facts |= facts
            print(f"  {task}: {phase} {now - began:.1f} s, {max(samples):.2f} GB", flush=True)
            began, samples[:] = now, samples[-1:]
        sampler.join()
    if process.returncode:
        raise SystemExit(f"The run on {log} ended with status {process.returncode}.")
    return measured


def log_of(events: int, folder: Path) -> Path:
    print(f"{events:,} events", flush=True)
    if not (log := folder / f"events-{events}.csv").exists():
        simulate(events, log)
    return log


def measure(events: int, folder: Path) -> dict[str, float]:
    log, work = log_of(events, folder), folder / "scale-work"
    shutil.rmtree(work, ignore_errors=True)
    first, again, scoring = (watch(task, log, work) for task in ("train", "again", "predict"))
    figures = {
        "users trained on": first.facts["users"],
        "items trained on": first.facts["items"],
        "CSV, GB": log.stat().st_size / 1e9,
        "cache, GB": sum(file.stat().st_size for file in (work / "cache").rglob("*")) / 1e9,
        PREPARE: first.seconds["prepare"],
        "to the first step of a second run, s": again.seconds["prepare"],
        "the pass, s": first.seconds["pass"],
        "the pass, rows/s": round(first.facts["rows"] / first.seconds["pass"]),
        "the whole run, s": sum(first.seconds.values()),
        MEMORY: max(*first.gb.values(), *again.gb.values()),
        "validation AUC": first.facts["auc"],
        "loading the model, s": scoring.seconds["load"],
        "peak anonymous memory of predict, GB": max(scoring.gb.values()),
    }
    shutil.rmtree(work)
    return figures


def measure_starts(events: int, folder: Path) -> list[dict[str, float]]:
    """Without signals and with them, each from an empty cache."""
    log, work, figures = log_of(events, folder), folder / "scale-work", []
    for task in STARTS:
        shutil.rmtree(work, ignore_errors=True)
        run = watch(task, log, work)
        figures.append(
            {
                PREPARE: run.seconds["prepare"],
                MEMORY: max(run.gb.values()),
                "the first steps, rows/s": run.facts["rows"] / run.seconds["steps"],
            }
        )
    shutil.rmtree(work)
    return figures


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(titles: Iterable[str], first: dict, second: dict) -> dict[str, float]:
    """Prints the figures side by side, and gives their ratios."""
    ratios = {name: second[name] / first[name] for name in first}
    header("", *titles, "ratio")
    for name, ratio in ratios.items():
        row(name, shown(first[name]), shown(second[name]), f"{ratio:.2f}")
    return ratios


def cost_of_signals(events: int, folder: Path) -> dict[str, bool]:
    measure_starts(WARM_UP_EVENTS, folder)
    plain, with_signals = measure_starts(events, folder)
    ratios = compare(STARTS, plain, with_signals)
    return {
        f"with signals, it needs under {MOST_GB} GB": with_signals[MEMORY] < MOST_GB,
        f"with signals, it prepares in under {MOST_COST_OF_SIGNALS} times the time": (
            ratios[PREPARE] < MOST_COST_OF_SIGNALS
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--millions", type=float, nargs=2, default=[10, 89], help="of events")
    parser.add_argument("--preparation", action="store_true", help="with and without signals")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        child(arguments.child[0], Path(arguments.child[1]), arguments.folder)
        return 0
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("A small run first, so that compiling the kernels is charged to no other.")
    sizes = [round(millions * 1e6) for millions in sorted(arguments.millions)]
    if arguments.preparation:
        return exit_status(cost_of_signals(sizes[1], arguments.folder))
    measure(WARM_UP_EVENTS, arguments.folder)
    small, large = (measure(events, arguments.folder) for events in sizes)
    growth = compare((f"{events:,} events" for events in sizes), small, large)
    ratio = sizes[1] / sizes[0]
    return exit_status(
        {
            f"prepares in under {MOST_MINUTES_TO_PREPARE} minutes": (
                large[PREPARE] < 60 * MOST_MINUTES_TO_PREPARE
            ),
            f"needs under {MOST_GB} GB of anonymous memory": large[MEMORY] < MOST_GB,
            f"a second run starts in under {SECOND_RUN_SHARE:.0%} of the first one's time": (
                large["to the first step of a second run, s"] < SECOND_RUN_SHARE * large[PREPARE]
            ),
            f"memory grows no faster than the data, {ratio:.1f} times": growth[MEMORY] <= ratio,
            **{
                f"{name.removesuffix(', s')}: time grows no faster than the data, "
                f"give or take {NOISE - 1:.0%}": growth[name] <= NOISE * ratio
                for name in (PREPARE, "the pass, s", "the whole run, s")
            },
            "the model has learnt: its AUC is above 0.7": large["validation AUC"] > 0.7,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
