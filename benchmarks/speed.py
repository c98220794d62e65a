"""Whole training passes, reclick beside plain PyTorch, in one run.

    python benchmarks/speed.py

reclick's time has the MEDA reset, the shuffle, batch assembly and all the steps. The two take
turns, and the median pass counts. The exit status is 1 if a ratio misses its target.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable

import torch
from plain_pytorch import PlainTrainer
from workloads import Workload, with_histories

from reclick.model.parts import Parts
from reclick.model.settings import ModelSettings
from reclick.settings import resolve
from reclick.training.loop import Trainer
from reclick.training.schedules import repeated_passes

TARGETS = {"dnn": 3.0, "din": 2.5}
DIM, BATCH_SIZE = 16, 1024


def reclick_pass(network: str, workload: Workload, schedule: str = "meda") -> Callable[[], object]:
    given = {"model": network, "dim": DIM, "batch_size": BATCH_SIZE, "schedule": schedule}
    # The plain baseline has no views of the newest events.
    settings = resolve(given, defaults={"network.newest": ()})
    parts = Parts.blank(workload.pipeline, ModelSettings.part_of(settings), torch.device("cpu"))
    parts.add_network()
    trainer, plans = Trainer(parts, settings), repeated_passes(settings.schedule)

    def run() -> object:
        feed = trainer.feed(plan := next(plans), workload.samples)
        trainer.start(plan, feed)
        return list(trainer.steps(plan, feed))

    return run


def median_seconds(runs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The first turn warms up, and is not counted."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _, (name, run) in itertools.product(range(repeats + 1), runs.items()):
        began = time.perf_counter()
        run()
        seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--network", choices=TARGETS, action="append")
    parser.add_argument("--rows", type=int, default=150_000, help="rows in a pass")
    parser.add_argument("--repeats", type=int, default=2, help="timed passes for each")
    arguments = parser.parse_args()
    print(f"{torch.get_num_threads()} threads; in rows/s")
    print(f"{'network':<8}{'plain':>10}{'reclick':>10}{'ratio':>8}{'target':>8}")
    missed = False
    for network in arguments.network or TARGETS:
        workload, target = with_histories(arguments.rows), TARGETS[network]
        plain = PlainTrainer(network, workload.samples, DIM, BATCH_SIZE)
        runs = {"plain": plain.run_pass, "reclick": reclick_pass(network, workload)}
        seconds = median_seconds(runs, arguments.repeats)
        ratio = seconds["plain"] / seconds["reclick"]
        rates = "".join(f"{arguments.rows / each:>10,.0f}" for each in seconds.values())
        print(f"{network:<8}{rates}{ratio:>8.1f}{target:>8.1f}", flush=True)
        missed |= ratio < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
