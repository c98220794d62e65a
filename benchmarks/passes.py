"""reclick's own passes on a made-up workload, for the benchmarks of speed."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator

import torch
from workloads import Workload, with_fields, with_histories

from reclick.model.settings import ModelSettings
from reclick.model.state import TrainingState
from reclick.settings import resolve
from reclick.training.schedules.passes import repeated_passes
from reclick.training.trainer import Taken, Trainer

DIM = 16


def batch_size_of(network: str) -> int:
    return 4096 if network == "deepfm" else 1024


def workload_of(network: str, rows: int) -> Workload:
    return with_fields(rows) if network == "deepfm" else with_histories(rows)


class Passes:
    def __init__(
        self,
        network: str,
        workload: Workload,
        schedule: str = "meda",
        device: str = "cpu",
        precision: str = "float32",
    ) -> None:
        wide = "user" not in workload.sizes
        given = {"model": network, "dim": DIM, "schedule": schedule, "precision": precision}
        layers = {"network.hidden": (400,) * 3} if wide else {}
        settings = resolve(given | {"batch_size": 4096 if wide else 1024}, defaults=layers)
        self.state = TrainingState.blank(
            workload.pipeline, ModelSettings.part_of(settings), torch.device(device)
        )
        self.state.add_network()
        self.samples, self.trainer = workload.samples, Trainer(self.state, settings)
        self.plans = repeated_passes(settings.schedule)
        self.reset_seconds = 0.0

    def train(self, steps: int | None = None) -> None:
        """A whole pass, with its reset, shuffle, batches and closing sweep; or its first steps."""
        self.take(self.started(), steps)

    def started(self) -> Iterator[Taken]:
        feed = self.trainer.feed(plan := next(self.plans), self.samples)
        self.reset_seconds = seconds_of(lambda: self.trainer.start(plan, feed))
        return self.trainer.steps(plan, feed)

    @staticmethod
    def take(steps: Iterator[Taken], count: int | None) -> None:
        """At least `count` steps, or all."""
        for done in itertools.accumulate(each.steps for each in steps):
            if count is not None and done >= count:
                return

    def predict(self) -> None:
        self.state.predictor().scores(self.samples)


def seconds_of(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def median_seconds(runs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """They take turns. The first turn warms up, and is not counted."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _, (name, run) in itertools.product(range(repeats + 1), runs.items()):
        seconds[name].append(seconds_of(run))
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}
