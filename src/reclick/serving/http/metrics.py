"""What /metrics tells Prometheus."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from reclick.api.requests import Answer
from reclick.data import Drift
from reclick.serving.http.experiment import Arm
from reclick.serving.http.live import Served
from reclick.serving.http.service import Service

_ROWS_FOR_DRIFT = 100_000
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_CHANCES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *(tenths / 10 for tenths in range(1, 10)), 0.95)
_AMOUNTS = (0.0, *(step * 10.0**power for power in range(-1, 6) for step in (1, 3)))


@dataclass
class _Scores:
    """A histogram that takes a request's scores at once, where the library's takes each alone."""

    edges: tuple[float, ...]
    counts: NDArray[np.int64] | int = 0
    total: float = 0.0

    def add(self, scores: NDArray[np.float64]) -> None:
        self.counts += np.bincount(np.searchsorted(self.edges, scores), None, len(self.edges) + 1)
        self.total += float(scores.sum())

    def buckets(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, self.edges), "+Inf"], np.cumsum(self.counts), strict=True))


class Metrics(Collector):
    def __init__(self, service: Service, queued: Callable[[], int]) -> None:
        self._service, self._lock = service, threading.Lock()
        self._scores: dict[tuple[Arm, str], _Scores] = {}
        self._latest: dict[tuple[Arm, str], tuple[str, int, int]] = {}
        """By arm and column: the latest version, and its counts of unseen IDs and of all."""
        self._drifts: dict[Arm, tuple[str, Drift]] = {}
        """By arm: the latest version, and its recent rows."""
        self.registry = registry = CollectorRegistry()
        self._requests = Counter(
            "reclick_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "reclick_request_seconds",
            "The latency of requests that were scored, with their wait in the queue.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        by_column: dict[str, Any] = {"labelnames": ["arm", "column"], "registry": registry}
        self._ids = Counter("reclick_ids", "IDs that were scored.", **by_column)
        self._unseen = Counter("reclick_unseen_ids", "Those that were new or missing.", **by_column)
        self._share = Gauge(
            "reclick_unseen_share", "Their share, under the latest version.", **by_column
        )
        queue = Gauge("reclick_queue", "Requests that wait or are being scored.", registry=registry)
        queue.set_function(queued)
        ProcessCollector(registry=registry)
        registry.register(self)

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        if status == 200:
            self._seconds.labels(route).observe(seconds)

    def scored(self, arm: Arm, served: Served, answer: Answer) -> None:
        kind = served.scorer.score_kind
        with self._lock:
            edges = _AMOUNTS if kind == "value" else _CHANCES
            self._scores.setdefault((arm, kind), _Scores(edges)).add(answer.scores)
            if self._drifts.get(arm, ("",))[0] != served.version:
                self._drifts[arm] = served.version, Drift(served.scorer.profile, _ROWS_FOR_DRIFT)
            if answer.samples is not None:
                self._drifts[arm][1].add(answer.samples)
        for column, (unseen, ids) in answer.unseen.items():
            self._unseen.labels(arm, column).inc(unseen)
            self._ids.labels(arm, column).inc(ids)
            version, unseen_before, ids_before = self._latest.get((arm, column), ("", 0, 0))
            if version == served.version:
                unseen, ids = unseen + unseen_before, ids + ids_before
            self._latest[arm, column] = served.version, unseen, ids
            self._share.labels(arm, column).set(unseen / max(ids, 1))

    def collect(self) -> list[Metric]:
        """The metrics that are read from the service's state, or added up here."""
        info = GaugeMetricFamily(
            "reclick_model_info", "The version that is served.", labels=["arm", "version"]
        )
        stale = GaugeMetricFamily(
            "reclick_model_stale",
            "1 while the folder's current version cannot be served.",
            labels=["arm"],
        )
        loads = CounterMetricFamily(
            "reclick_model_loads",
            "Versions that were switched to, or refused.",
            labels=["arm", "outcome"],
        )
        for arm, model in self._service.models.items():
            info.add_metric([arm, model.served.version], 1)
            stale.add_metric([arm], model.problem is not None)
            loads.add_metric([arm, "switched"], model.switches)
            loads.add_metric([arm, "failed"], model.failures)
        scores = HistogramMetricFamily("reclick_score", "Every score.", labels=["arm", "kind"])
        drift = GaugeMetricFamily(
            "reclick_drift",
            "How far recent rows are from training's, from 0 to 1.",
            labels=["arm", "column"],
        )
        with self._lock:
            for key, each in self._scores.items():
                scores.add_metric(key, each.buckets(), each.total)
            for arm, (_, recent) in self._drifts.items():
                for column, distance in recent.distances.items():
                    drift.add_metric([arm, column], distance)
        return [info, stale, loads, scores, drift, *self._of_the_journal()]

    def _of_the_journal(self) -> list[Metric]:
        intake, state = self._service.intake, self._service.intake.state
        events = CounterMetricFamily("reclick_events", "Events sent here.", labels=["outcome"])
        events.add_metric(["accepted"], intake.accepted)
        events.add_metric(["duplicate"], intake.duplicates)
        lag = "How long ago the server last had all of the journal's events."
        return [
            events,
            GaugeMetricFamily("reclick_journal_up", "0 while it is away.", state.connected),
            GaugeMetricFamily("reclick_journal_lag_seconds", lag, state.lag_seconds),
        ]
