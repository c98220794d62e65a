"""Whether this checkout gives the scores of another, and how their times compare.

    python benchmarks/same_scores.py REVISION FOLDER

REVISION is a git revision, or a folder with a checkout. FOLDER is the Amazon split of
docs/benchmarks.md, with events.parquet and items.csv beside it. Each checkout runs in a process of
its own, through public names and with the same seed. They take turns, and the best time counts.
The exit status is 1 if a score differs by more than 1e-6, or if anything is 10% slower. Against a
revision from before signals, add --set signals=false --set catch_up=false.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
from reporting import exit_status, header, parser_for, row, setting
from scale import simulate
from serving_load import Client, Running

MOST_DIFFERENCE, MOST_SLOWDOWN = 1e-6, 1.1
NETWORKS, CANDIDATES = ("dnn", "din"), 500
ROWS_TO_WARM_UP, ROWS_SCORED = 2_000, 50_000
HERE = Path(__file__).resolve().parents[1]


def import_from(source: Path) -> None:
    sys.path.insert(0, str(source))
    import reclick

    if not Path(reclick.__file__).is_relative_to(source):
        raise SystemExit(f"{source} holds no reclick.")
    warnings.simplefilter("ignore", reclick.ReclickWarning)


def train(arguments: dict, scored: Path, out: Path) -> tuple[float, np.ndarray]:
    """The seconds of training, and the model's scores followed by each pass's validation AUC."""
    import reclick

    began = time.perf_counter()
    model = reclick.train(**arguments, progress=False)
    seconds = time.perf_counter() - began
    model.save(out)
    aucs = [each["valid"]["auc"] for each in model.summary["passes"]]
    return seconds, np.append(model.predict(scored), aucs)


def read(log: Path, settings: dict) -> float:
    import reclick

    began = time.perf_counter()
    reclick.inspect(log, settings=settings)
    return time.perf_counter() - began


class Checkout:
    def __init__(self, source: Path, settings: dict, models: Path) -> None:
        self.source, self.settings, self.models = source, settings, models
        spawn = multiprocessing.get_context("spawn")
        self.process = ProcessPoolExecutor(1, spawn, import_from, (source,))

    def call(self, function: Callable, *arguments: object):
        return self.process.submit(function, *arguments).result()


def source_of(revision: str, scratch: Path) -> Path:
    if Path(revision).is_dir():
        return Path(revision).resolve() / "src"
    archive = subprocess.run(["git", "archive", revision, "src"], cwd=HERE, stdout=subprocess.PIPE)
    if archive.returncode:
        raise SystemExit(f"{revision} is no folder and no revision.")
    subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
    return scratch.resolve() / "src"


def logs(folder: Path, rows: int | None, scratch: Path) -> dict[str, tuple[dict, Path]]:
    """For each log: the data arguments of `train`, and the rows to score."""

    def first(name: str, count: int | None = rows) -> Path:
        if count is None:
            return folder / name
        file = scratch / f"{count}-{Path(name).stem}.parquet"
        pl.scan_parquet(folder / name).head(count).sink_parquet(file)
        return file

    split = {part: first(f"{part}.parquet") for part in ("valid", "test")}
    events = {"data": first("events.parquet"), "join": folder / "items.csv"}
    return {
        "split": (split | {"data": first("train")}, split["test"]),
        "events": (events, first("events.parquet", rows or ROWS_SCORED)),
    }


def compare_training(checkouts: list[Checkout], logs: dict, options: dict, repeats: int):
    for log, (data, scored) in logs.items():
        for network in NETWORKS:
            turns = []
            for each in checkouts * repeats:
                arguments = data | options | {"model": network, "settings": each.settings}
                turns.append(each.call(train, arguments, scored, each.models / f"{log}-{network}"))
            seconds, scores = zip(*turns, strict=True)
            yield f"train {network}, {log}", min(seconds[::2]), min(seconds[1::2]), gap(*scores[:2])


def requests_from(events: pl.DataFrame, count: int, seed: int) -> list[bytes]:
    """Known and new users and items, during the log and after it, with and without newer events."""
    random, bodies = np.random.default_rng(seed), []
    items = events["item"].unique().sort().to_list()
    for at, event in enumerate(events.sample(count, seed=seed).iter_rows(named=True)):
        moment = event["timestamp"] if at % 2 else events["timestamp"].max() + 86_400
        context = {"user": -1 if at % 7 == 6 else event["user"], "timestamp": moment}
        candidates = [*random.choice(items, CANDIDATES - 1, replace=False).tolist(), -1]
        request = {"context": context, "candidates": candidates, "k": CANDIDATES}
        if at % 3 == 2:
            request["events"] = [{"item": item, "timestamp": moment - 1} for item in candidates[:3]]
        bodies.append(json.dumps(request).encode())
    return bodies


def compare_ranking(checkouts: list[Checkout], bodies: list[bytes]):
    for network in NETWORKS:
        seconds, scores = ([], []), ([], [])
        with ExitStack() as stack:
            servers = (Running(c.models / f"events-{network}", c.source) for c in checkouts)
            clients = [Client(stack.enter_context(server).port) for server in servers]
            for body in bodies:
                for side, client in enumerate(clients):
                    began = time.perf_counter()
                    items = client.post("/rank", body)["items"]
                    seconds[side].append(time.perf_counter() - began)
                    scores[side].extend(e["score"] for e in sorted(items, key=lambda e: e["index"]))
        yield f"/rank {network}", *map(statistics.median, seconds), gap(*scores)


def compare_reading(checkouts: list[Checkout], events: int, repeats: int, scratch: Path):
    simulate(events, log := scratch / f"events-{events}.csv")
    seconds = [each.call(read, log, each.settings) for each in checkouts * repeats]
    yield f"read {events:,} events", min(seconds[::2]), min(seconds[1::2]), None


def gap(old, new) -> float:
    return float(np.abs(np.subtract(old, new)).max()) if len(old) == len(new) else np.inf


def main() -> int:
    parser = parser_for(__doc__)
    add = parser.add_argument
    add("revision", help="a git revision, or a folder with a checkout")
    add("folder", type=Path, help="the split, events.parquet and items.csv")
    add("--rows", type=int, help="for a quick run: only the first rows of each file")
    add("--events", type=int, default=10_000_000, help="in the CSV that is read")
    add("--epochs", type=int, default=3, help="passes for `auto` to share out")
    add("--requests", type=int, default=300)
    add("--repeats", type=int, default=2, help="turns at training and at reading")
    add("--set", type=setting, action="append", default=[], help="key=value, for this checkout")
    given, checks = parser.parse_args(), {}
    os.environ["RECLICK_CACHE"] = "off"
    with tempfile.TemporaryDirectory() as name:
        scratch, options = Path(name), {"seed": given.seed, "epochs": given.epochs}
        checkouts = [
            Checkout(source_of(given.revision, scratch), {}, scratch / "old"),
            Checkout(HERE / "src", dict(given.set), scratch / "new"),
        ]
        # A small run first, so that neither is charged for compiling its kernels.
        list(compare_training(checkouts, logs(given.folder, ROWS_TO_WARM_UP, scratch), options, 1))
        data = logs(given.folder, given.rows, scratch)
        bodies = requests_from(pl.read_parquet(data["events"][1]), given.requests, given.seed)
        header("", f"{given.revision}, s", "this checkout, s", "ratio", "largest difference")
        for comparison in (
            compare_training(checkouts, data, options, given.repeats),
            compare_ranking(checkouts, bodies),
            compare_reading(checkouts, given.events, given.repeats, scratch),
        ):
            for task, old, new, difference in comparison:
                shown = "" if difference is None else f"{difference:.1e}"
                row(task, old, new, f"{new / old:.2f}", shown)
                if difference is not None:
                    checks[f"{task}: the same scores"] = difference <= MOST_DIFFERENCE
                checks[f"{task}: within 10% of the time"] = new <= MOST_SLOWDOWN * old
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
