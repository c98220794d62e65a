"""`reclick serve` on loopback: latency beside plain PyTorch, load during updates, odd requests.

    python benchmarks/serving.py [--quick]

It trains its own models, with a history of 100. Two are `din` without signals, as the plain pass
has none: one stores its users' histories, and one reads them from the request. A third is `din`
with signals, which also takes the load, and the last has all the defaults. Times are a client's,
from sending a request to its parsed reply.
The plain pass is timed alone, on rows that are encoded and padded already: as one batch, and in the
batches that suit it best.
The exit status is 1 if a figure misses its target.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
from plain_pytorch import WithHistories
from reporting import exit_status, header, row
from serving_load import Client, Running, fuzz, load_run

import reclick
from reclick.api.requests import Scorer
from reclick.data import Records

CANDIDATES, HISTORY, CONNECTIONS, UPDATES = 500, 100, 64, 10
MOST_MILLISECONDS, LEAST_RATIO, MOST_GROWTH = 25.0, 3.0, 1.05
PLAIN_BATCHES = (CANDIDATES, 250, 125, 50, 25)
START, CATEGORIES = 1_700_000_000, 5_000


class World:
    """Made-up users, each with more than 100 clicks, and a catalogue of items."""

    def __init__(self, users: int, items: int) -> None:
        self.users, self.items, self.random = users, items, np.random.default_rng(0)
        self.clock = START

    def some_items(self, *shape: int) -> np.ndarray:
        return (self.items * self.random.random(shape) ** 3).astype(np.int64)

    def log(self, rows_a_user: int) -> pl.DataFrame:
        rows = self.users * rows_a_user
        times, self.clock = self.clock + np.arange(rows), self.clock + rows
        label = (self.random.random(rows) < 0.9).astype(np.int8)
        users = np.tile(np.arange(self.users), rows_a_user)
        return pl.DataFrame(
            {"label": label, "user": users, "item": self.some_items(rows), "time": times}
        )

    def catalogue(self) -> pl.DataFrame:
        items = np.arange(self.items)
        return pl.DataFrame({"item": items, "category": [f"c{i}" for i in items % CATEGORIES]})

    def rows_with_histories(self, rows: int) -> pl.DataFrame:
        item, past = self.some_items(rows), self.some_items(rows, HISTORY)
        lists = {"item_history": past, "category_history": past % CATEGORIES}
        return pl.DataFrame(
            {
                "label": self.random.integers(2, size=rows),
                "user": self.random.integers(self.users, size=rows),
                "item": item,
                "category": item % CATEGORIES,
            }
            | {name: pl.Series(values).arr.to_list() for name, values in lists.items()}
        )

    def stored_request(self, events: int = 0) -> dict:
        context = {"user": int(self.random.integers(self.users)), "time": self.clock + 100}
        request = {"context": context, "candidates": self.some_items(CANDIDATES).tolist()}
        newer = [{"item": i, "time": self.clock} for i in self.some_items(events).tolist()]
        return request | ({"events": newer} if events else {})

    def sent_request(self) -> dict:
        rows = self.rows_with_histories(CANDIDATES)
        context = rows["user", "item_history", "category_history"].row(0, named=True)
        return {"context": context, "candidates": rows["item", "category"].to_dicts()}


def plain_rows(scorer: Scorer, request: dict) -> dict[str, torch.Tensor]:
    """The request's 500 rows, each with its own copy of the history."""
    candidates = [c if isinstance(c, dict) else {"item": c} for c in request["candidates"]]
    rows = Records.of("rows", [request["context"] | each for each in candidates])
    ids = scorer.encoder.rows(rows, None).batch(np.arange(CANDIDATES)).ids
    tensors = {name: torch.from_numpy(each.values).long() for name, each in ids.items()}
    return {n: t.view(CANDIDATES, HISTORY) if "history" in n else t for n, t in tensors.items()}


@torch.inference_mode()
def plain_pass(model: WithHistories, size: int, rows: dict[str, torch.Tensor]) -> torch.Tensor:
    starts = range(0, CANDIDATES, size)
    return torch.cat([model({n: t[at : at + size] for n, t in rows.items()}) for at in starts])


def milliseconds(call: Callable[[object], object], inputs: list, count: int) -> list[float]:
    times = []
    for each in itertools.islice(itertools.cycle(inputs), count):
        began = time.perf_counter()
        call(each)
        times.append(1e3 * (time.perf_counter() - began))
    return times


def latency(
    folder: Path, requests: dict[str, list[dict]], count: int, attention: bool = True
) -> dict[str, bool]:
    """The server takes turns with plain passes of DIN, or without `attention` of DNN, as wide."""
    model = reclick.load(folder)
    plain = WithHistories(attention, model._state.settings.network.hidden).eval()
    scorer, first = Scorer(model._predictor), next(iter(requests))
    rows = [plain_rows(scorer, request) for request in requests[first][:10]]
    bodies = {name: [json.dumps(each).encode() for each in some] for name, some in requests.items()}
    served, direct, passes = defaultdict(list), defaultdict(list), defaultdict(list)
    with Running(folder) as server:
        post = partial(Client(server.port).post, "/rank")
        for _ in range(4):
            for name, some in requests.items():
                served[name] += milliseconds(post, bodies[name], count // 4)
                direct[name] += milliseconds(lambda r: model.rank(**r), some, 2 + count // 100)[1:]
            for size in PLAIN_BATCHES:
                forward = partial(plain_pass, plain, size)
                passes[size] += milliseconds(forward, rows, 2 + count // 100)[1:]
    medians = {size: statistics.median(times) for size, times in passes.items()}
    size, checks = min(medians, key=medians.get), {}
    baselines = {"one plain pass": medians[CANDIDATES], f"plain passes of {size}": medians[size]}
    for name, times in served.items():
        median, tail = np.percentile(times, [50, 99])
        figures = median, tail, statistics.median(direct[name]), *baselines.values()
        row(name, *(f"{each:.1f}" for each in figures))
        claim = f"{name}: p99 is {tail:.1f} ms; target under {MOST_MILLISECONDS:g}"
        checks[claim] = tail < MOST_MILLISECONDS
        for baseline, slower in baselines.items() if name == first else ():
            claim = f"{name}: {slower / median:.1f} times as fast as {baseline}"
            checks[f"{claim}; target {LEAST_RATIO:g}"] = slower / median >= LEAST_RATIO
    return checks


def under_load(folder: Path, world: World, updates: int, examples: int) -> dict[str, bool]:
    model = reclick.load(folder)
    requests = [("/rank", world.stored_request(events)) for events in (0, 0, 3) * 10]
    requests += [("/predict", {"rows": world.log(1).head(20).to_dicts()}) for _ in range(10)]

    def update() -> None:
        model.update(world.log(1), progress=False)
        model.save(folder)

    torch.set_num_threads(1)
    with Running(folder) as server:
        run = load_run(server, requests, CONNECTIONS, [update] * updates)
        cases, faults = fuzz(server, examples)
    # The first switch is where the allocators learn to hold two versions.
    growth = max(run.megabytes[2:]) / run.megabytes[1]
    is_flat = growth <= MOST_GROWTH
    header("Connections", "Updates", "Versions seen", "Requests", "A second", "Failed", "p99, ms")
    rate, tail = (
        f"{len(run.seconds) / run.length:.0f}",
        f"{1e3 * np.percentile(run.seconds, 99):.0f}",
    )
    row(CONNECTIONS, updates, len(run.versions), len(run.seconds), rate, len(run.failures), tail)
    print(
        "\nThe server's memory in MB, at first and after each update:", *map(round, run.megabytes)
    )
    print(*run.failures[:5], *faults[:5], sep="\n")
    return {
        f"{len(run.failures)} failed requests under load; target 0": not run.failures,
        f"{len(run.versions)} versions answered; target {updates + 1}": len(run.versions)
        == updates + 1,
        f"memory is {growth:.3f} of that after one update; target {MOST_GROWTH}": is_flat,
        f"schemathesis: {len(faults)} replies of 5xx to {cases:,} requests; target 0": not faults,
        f"the server stopped with status {server.status}; target 0": server.status == 0,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a small run, to check this script")
    quick = parser.parse_args().quick
    world = World(50, 10_000) if quick else World(1_500, 1_000_000)
    count = 40 if quick else 1_000
    train = partial(reclick.train, model="din", epochs=1, history=HISTORY, dim=16, progress=False)
    warnings.simplefilter("ignore", reclick.ReclickWarning)
    with tempfile.TemporaryDirectory() as scratch:
        stored, sent, shipped = (Path(scratch, name) for name in ("stored", "sent", "shipped"))
        log, no_signals = world.log(135), {"signals": False}
        train(log, join=world.catalogue()).save(shipped)
        train(log, join=world.catalogue(), settings=no_signals).save(stored)
        rows = world.rows_with_histories(10 * world.users)
        train(rows, settings=no_signals | {"columns.category": "category"}).save(sent)
        threads = torch.get_num_threads()
        print(f"{threads} threads; {world.items:,} items; {count:,} requests each; in ms")
        header("History", "Median", "p99", "Model.rank", "Plain, one pass", "Plain, best batch")
        kinds = {"stored": 0, "stored, and 3 events": 3}
        requests = {
            name: [world.stored_request(n) for _ in range(100)] for name, n in kinds.items()
        }
        checks = latency(stored, requests, count)
        checks |= latency(sent, {"sent": [world.sent_request() for _ in range(100)]}, count)
        requests = {f"{name}, with signals": some for name, some in requests.items()}
        checks |= latency(shipped, requests, count)
        train(log, join=world.catalogue(), model="dnn").save(default := Path(scratch, "default"))
        for plain, attention in (("DIN", True), ("DNN", False)):
            own = {f"dnn with signals, beside plain {plain}": requests["stored, with signals"]}
            checks |= latency(default, own, count, attention)
        checks |= under_load(shipped, world, *((2, 10) if quick else (UPDATES, 200)))
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
