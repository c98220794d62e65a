"""A server in a process of its own, and the clients that benchmarks send against it."""

import http.client
import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import hypothesis
import psutil
import schemathesis

SECONDS_FOR_A_SWITCH = 60
SECONDS_TO_SETTLE = 2.5


class Running:
    """`reclick serve` at its default settings, on a free port of the loopback address."""

    def __init__(self, folder: Path, source: Path | None = None, *flags: object) -> None:
        """`source` is the folder with the reclick to run, if not the installed one."""
        env = os.environ | ({"PYTHONPATH": str(source)} if source else {})
        command = [sys.executable, "-m", "reclick", "serve", str(folder), "--port", "0"]
        command += map(str, flags)
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env)
        lines = []
        for line in self.process.stderr:
            if found := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                self.port = int(found[1])
                return
            lines.append(line)
        raise SystemExit("".join(lines))

    def __enter__(self) -> "Running":
        threading.Thread(target=self._pass_on_trouble, daemon=True).start()
        return self

    def _pass_on_trouble(self) -> None:
        sys.stderr.writelines(line for line in self.process.stderr if " INFO " not in line)

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.status = self.process.wait()

    def megabytes(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6


class Client:
    """One connection that is kept open."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def post(self, route: str, body: bytes) -> dict:
        self.connection.request("POST", route, body, {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        content = reply.read()
        if reply.status != 200:
            raise http.client.HTTPException(f"{route} gave {reply.status}: {content[:200]}")
        return json.loads(content)


@dataclass
class LoadRun:
    seconds: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    versions: set[str] = field(default_factory=set)
    megabytes: list[float] = field(default_factory=list)
    length: float = 0.0


def load_run(
    server: Running,
    requests: list[tuple[str, dict]],
    connections: int,
    updates: list[Callable[[], None]],
) -> LoadRun:
    """Each connection sends without a pause or a retry, until the updates are served."""
    run, done, began = LoadRun(), threading.Event(), time.perf_counter()
    bodies = [(route, json.dumps(body).encode()) for route, body in requests]

    def send(first: int) -> None:
        client = Client(server.port)
        for route, body in itertools.islice(itertools.cycle(bodies), first, None):
            if done.is_set():
                return
            sent = time.perf_counter()
            try:
                run.versions.add(client.post(route, body)["version"])
            except (OSError, http.client.HTTPException) as error:
                run.failures.append(repr(error))
                client.connection.close()
            run.seconds.append(time.perf_counter() - sent)

    threads = [threading.Thread(target=send, args=[at], daemon=True) for at in range(connections)]
    for thread in threads:
        thread.start()
    for at, update in enumerate([lambda: None, *updates]):
        update()
        ends = time.monotonic() + SECONDS_FOR_A_SWITCH
        while len(run.versions) <= at and time.monotonic() < ends:
            time.sleep(0.1)
        time.sleep(SECONDS_TO_SETTLE)
        run.megabytes.append(server.megabytes())
    done.set()
    for thread in threads:
        thread.join()
    run.length = time.perf_counter() - began
    return run


def fuzz(server: Running, examples: int) -> tuple[int, list[str]]:
    """How many requests schemathesis sent, valid and not, and those that got a 5xx."""
    schema = schemathesis.openapi.from_url(f"http://127.0.0.1:{server.port}/openapi.json")
    statuses, faults = [], []
    for route, mode in itertools.product(
        ("/predict", "/rank", "/events"), schemathesis.GenerationMode
    ):

        @hypothesis.settings(
            max_examples=examples,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(schema[route]["POST"].as_strategy(generation_mode=mode))
        def send(case: schemathesis.Case) -> None:
            statuses.append(case.call().status_code)
            if statuses[-1] >= 500:
                faults.append(f"{case.path}: {case.body!r}")

        send()
    return len(statuses), faults
