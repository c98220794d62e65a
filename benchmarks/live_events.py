"""POST /events on loopback: a replay of real news, latency and memory under events, and kills.

    python benchmarks/live_events.py EBNERD

EBNERD is that task's folder of future.py. One model is trained on its past for all the parts, and
each part has a server in a process of its own, with a journal in SQLite.
"""

import http.client
import itertools
import json
import random
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from future_metrics import impression_metrics
from future_tasks import Task
from reporting import exit_status, header, parser_for, row
from rivals.impressions import LAG
from serving_load import Client, Running

import reclick
from reclick.journal import open_journal

CANDIDATES, SECONDS, EVENTS, KILLS = 500, 20, 1_000_000, 100
EVENTS_A_SECOND, BATCH, USERS, ITEMS = 1000, 100, 1000, 200
ROUNDS, FILLED = 3, 80_000
MOST_P99, MOST_GROWTH = 1.5, 1.1

Checks = dict[str, bool]


@dataclass
class Bench:
    task: Task
    model: Path
    journal: Path

    def server(self) -> Running:
        return Running(self.model, None, "--journal", self.journal)

    def made_up(self, size: int) -> Iterator[list[dict]]:
        """Batches of the future's rows on a fixed set of IDs, at 1,000 events a second.

        Each click comes ten batches after its impression.
        """
        rows, draw = self.task.future, np.random.default_rng(0)
        schema = reclick.load(self.model)._state.pipeline.schema
        users, items = (
            rows.select(key, *(each.name for each in schema.attributes(key)))
            .unique(key, maintain_order=True)
            .head(most)
            for key, most in (("user", USERS), ("item", ITEMS))
        )
        start, late = rows["time"].dt.epoch("ms").min(), [[]] * 10
        for first in itertools.count(0, size):
            nth = first + np.arange(count := size - len(late[0]))
            shown = rows.sample(count, with_replacement=True, seed=first).with_columns(
                *(c for each in (users, items) for c in each[draw.integers(len(each), size=count)]),
                time=start + nth * 1000 // EVENTS_A_SECOND,
                request_id=nth,
                event_id=nth,
            )
            yield late.pop(0) + shown.with_columns(click=0).to_dicts()
            late.append(shown.filter(click=1).head(size // 2).to_dicts())


def body(**fields: object) -> bytes:
    return json.dumps(fields, default=str).encode()


def replay(bench: Bench) -> Checks:
    """A request is ranked and then told, and its clicks follow half a minute later."""
    future, late, scores, expected = bench.task.future, [], [], []
    requests = future.partition_by("request_id", maintain_order=True)
    future, third = pl.concat(requests), -(-len(requests) // 3)
    own = reclick.load(bench.model)._state.pipeline.schema.item_side

    def play(client: Client, part: list[pl.DataFrame]) -> None:
        expected.append(reclick.load(bench.model).predict(pl.concat(part), events=future))
        for shown in part:
            due = [each for each in late if (shown["time"][0] - each["time"]).seconds > LAG / 2]
            late[:] = late[len(due) :]
            if due:
                client.post("/events", body(events=due))
            rows = shown.drop("click").to_dicts()
            context = {name: value for name, value in rows[0].items() if name not in own}
            candidates = [{name: each[name] for name in own} for each in rows]
            asked = body(context=context, candidates=candidates, k=len(rows))
            by_item = {each["item"]: each["score"] for each in client.post("/rank", asked)["items"]}
            scores.extend(by_item[item] for item in shown["item"])
            client.post("/events", body(events=shown.with_columns(click=0).to_dicts()))
            late.extend(shown.filter(click=1).to_dicts())

    with bench.server() as server:
        play(Client(server.port), requests[:third])
    with bench.server() as server:
        play(client := Client(server.port), requests[third : 2 * third])
        client.post("/events", body(events=late))
        late.clear()
        model = reclick.load(bench.model)
        model.update(None, journal=bench.journal)
        model.save(bench.model)
        while client.post("/predict", body(rows=[]))["version"] == "000001":
            time.sleep(0.1)
        play(client, requests[2 * third :])
    header("Replay", "Rows", "The largest difference from predict --events")
    gaps = np.split(np.abs(scores - np.concatenate(expected)), np.cumsum([*map(len, expected)])[:2])
    for name, each in zip(("At first", "After a restart", "After an update"), gaps, strict=True):
        row(name, f"{len(each):,}", f"{each.max():.1e}")
    auc = impression_metrics(np.array(scores), future)["auc"].mean()
    print(f"\n{len(requests):,} requests, with an AUC of {auc:.4f} within a request.")
    return {"the scores equal predict --events to 1e-4": max(each.max() for each in gaps) < 1e-4}


def latency(bench: Bench) -> Checks:
    """One client ranks without a pause. Quiet spells and busy ones take turns."""
    future, batches = bench.task.future, bench.made_up(BATCH)
    count = (FILLED + ROUNDS * SECONDS * EVENTS_A_SECOND) // BATCH + 1
    events = [next(batches) for _ in range(count)]
    own = reclick.load(bench.model)._state.pipeline.schema.item_side
    items = future["item"].unique(maintain_order=True).head(CANDIDATES).to_list()
    contexts = [{k: v for k, v in each[-1].items() if k not in own} for each in events[:200]]
    asked = [body(context=each | {"time": None}, candidates=items) for each in contexts]

    def ranked(client: Client) -> list[float]:
        seconds, ends = [], time.monotonic() + SECONDS
        for each in itertools.takewhile(lambda _: time.monotonic() < ends, itertools.cycle(asked)):
            began = time.perf_counter()
            client.post("/rank", each)
            seconds.append(time.perf_counter() - began)
        return seconds

    def tell(client: Client, bodies: list[bytes]) -> None:
        start = time.monotonic()
        for at, each in enumerate(bodies):
            time.sleep(max(start + at * BATCH / EVENTS_A_SECOND - time.monotonic(), 0))
            began = time.perf_counter()
            client.post("/events", each)
            found["/events"].append(time.perf_counter() - began)
        rates.append(len(bodies) * BATCH / max(time.monotonic() - start, SECONDS))

    found, rates = {name: [] for name in ("before any event", "quiet", "busy", "/events")}, []
    with bench.server() as server:
        client, teller, rest = Client(server.port), Client(server.port), iter(events)
        found["before any event"] = ranked(client)
        for _ in range(FILLED // BATCH // 10):
            teller.post("/events", body(events=[e for b in itertools.islice(rest, 10) for e in b]))
        for _ in range(ROUNDS):
            found["quiet"] += ranked(client)
            some = itertools.islice(rest, SECONDS * EVENTS_A_SECOND // BATCH)
            thread = threading.Thread(target=tell, args=[teller, [body(events=b) for b in some]])
            thread.start()
            found["busy"] += ranked(client)
            thread.join()
    header(f"Milliseconds, {len(items)} candidates", "Requests", "p50", "p99")
    tails = {}
    for name, seconds in found.items():
        middle, tails[name] = 1000 * np.quantile(seconds, [0.5, 0.99])
        row(name, len(seconds), f"{middle:.1f}", f"{tails[name]:.1f}")
    ratio = tails["busy"] / tails["quiet"]
    return {
        f"{min(rates):,.0f} events a second were taken": min(rates) > 0.97 * EVENTS_A_SECOND,
        f"p99 is {ratio:.2f} times its quiet figure": ratio <= MOST_P99,
    }


def memory(bench: Bench) -> Checks:
    size, fifths = min(10 * BATCH, EVENTS // 5), []
    batches = bench.made_up(size)
    header("Events", "The most megabytes since the row before")
    with bench.server() as server:
        client = Client(server.port)
        row(0, f"{server.megabytes():.0f}")
        for at in range(1, 6):
            seen = []
            for batch in itertools.islice(batches, EVENTS // 5 // size):
                client.post("/events", body(events=batch))
                seen.append(server.megabytes())
            fifths.append(max(seen))
            row(f"{at * EVENTS // 5:,}", f"{fifths[-1]:.0f}")
    growth = fifths[-1] / fifths[0]
    return {f"memory is {growth:.2f} times that of the first fifth": growth <= MOST_GROWTH}


def kills(bench: Bench) -> Checks:
    """The client sends an unanswered batch again, as a real one would."""
    batches, draw, acknowledged, repeats = bench.made_up(20), random.Random(0), [], 0
    batch = next(batches)
    for _ in range(KILLS):
        with bench.server() as server:
            client = Client(server.port)
            (timer := threading.Timer(draw.uniform(0.05, 0.4), server.process.kill)).start()
            try:
                while True:
                    repeats += client.post("/events", body(events=batch))["duplicates"] > 0
                    acknowledged += batch
                    batch = next(batches)
            except (OSError, http.client.HTTPException):
                timer.join()
    rows = bench.task.future.drop("click", "time").head(200)
    with bench.server() as server:
        client = Client(server.port)
        client.post("/events", body(events=batch))
        scores = client.post("/predict", body(rows=rows.to_dicts()))["scores"]
    acknowledged += batch
    with open_journal(bench.journal) as journal:
        kept = [record for e in journal.read(0, 10**6).entries for _, record, _ in e.numbered()]
    sent, held = (
        Counter((e["event_id"], e["click"]) for e in each) for each in (acknowledged, kept)
    )
    final = (
        pl.DataFrame(acknowledged).sort("click").unique("event_id", keep="last").sort("event_id")
    )
    gap = np.abs(reclick.load(bench.model).predict(rows, events=final) - scores).max()
    lost, doubled = (sent - held).total(), (held - sent).total()
    header("Kills", "Acknowledged", "Lost", "Doubled", "Batches kept but unanswered", "Score gap")
    row(KILLS, f"{sent.total():,}", lost, doubled, repeats, f"{gap:.1e}")
    return {"no acknowledged event is lost or doubled": lost == doubled == 0 and gap < 1e-4}


PARTS = {part.__name__: part for part in (replay, latency, memory, kills)}


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("ebnerd", type=Path)
    parser.add_argument("--part", choices=list(PARTS), action="append", help="all by default")
    given, checks = parser.parse_args(), {}
    warnings.simplefilter("ignore", reclick.ReclickWarning)
    task, settings = Task.read(given.ebnerd), {"history.lag": LAG}
    model = reclick.train(task.past, label="click", seed=given.seed, settings=settings)
    for name in given.part or PARTS:
        folder = Path(tempfile.mkdtemp())
        try:
            model.save(folder / "model")
            checks |= PARTS[name](Bench(task, folder / "model", folder / "journal.db"))
        finally:
            shutil.rmtree(folder)
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
