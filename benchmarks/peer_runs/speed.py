"""Time one peer's training steps, and print a line of JSON. benchmarks/speed.py runs this.

Batches are made ahead and wait on the device, so a peer's time has no data loading in it.
"""

import argparse
import importlib
import itertools
import json
import re
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import torch
from speed_setup import Data, UnsupportedError

MODULES = {"fuxictr": "speed_fuxictr", "torch-rechub": "speed_rechub", "torchrec": "speed_torchrec"}
WARM_UP_STEPS = 3


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def peak_bytes(device: torch.device) -> int:
    """On the CPU from /proc, since getrusage would count the peak of the parent process too."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(given: argparse.Namespace) -> dict:
    device, steps = given.device, 0
    data = Data.read(given.data, device)
    if ("user" in data.tables) == (given.network == "deepfm"):
        raise SystemExit("deepfm takes workload F, and the other networks take workload H.")
    if not (batches := data.batches(given.batch_size)):
        raise SystemExit(f"{given.data} has less than one batch. Lower --batch-size.")
    peer = importlib.import_module(MODULES[given.peer]).build(given.network, data.tables, device)
    prepared = itertools.cycle([peer.prepare(batch) for batch in batches])
    peer.train(itertools.islice(prepared, WARM_UP_STEPS))
    began = now(device)

    def until_time_is_up() -> Iterator:
        nonlocal steps
        while not steps or time.perf_counter() - began < given.seconds:
            steps += 1
            yield next(prepared)

    peer.train(until_time_is_up())
    rate = steps * given.batch_size / (now(device) - began)
    return {"rows_per_second": rate, "peak_bytes": peak_bytes(device), "note": peer.note}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--peer", required=True, choices=MODULES)
    add("--network", required=True, choices=("dnn", "din", "deepfm", "dien"))
    add("--data", required=True, type=Path, help="the .npz file of a workload")
    add("--batch-size", required=True, type=int)
    add("--threads", required=True, type=int)
    add("--seconds", required=True, type=float)
    add("--device", type=torch.device, default="cpu")
    given = parser.parse_args()
    # Adam's moments of idle rows fall towards 0, where a CPU's arithmetic would be slow.
    torch.set_flush_denormal(True)
    torch.set_num_threads(given.threads)
    torch.manual_seed(0)
    try:
        with redirect_stdout(sys.stderr):
            result = measure(given)
    except UnsupportedError as reason:
        result = {"unsupported": str(reason)}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
