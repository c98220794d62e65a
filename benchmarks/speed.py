"""reclick beside FuxiCTR, torch-rechub, TorchRec and plain PyTorch, and the ceiling, in one run.

    make peers && python benchmarks/speed.py

reclick is timed on whole passes: the MEDA reset, the shuffle, batch assembly and all the steps. The
others are timed on steps alone. Its networks have their defaults, and all run in float32. Where the
device has bfloat16, reclick gets a second row with it. Each has a process of its own, whose whole
peak of memory is read from /proc, so this needs Linux. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from ceiling import operations_a_row, operations_a_second
from passes import Passes, batch_size_of, median_seconds, seconds_of, workload_of
from plain_pytorch import PlainTrainer
from reporting import exit_status, header, row
from workloads import padded, with_histories

from reclick.kernels.lanes import HAS_BFLOAT16

ROWS = {"dnn": 1_024_000, "din": 256_000, "deepfm": 409_600, "dien": 25_600}
"""In one of reclick's passes on a CPU. A GPU gets eight times as many."""
PADDED_ROWS = {"dnn": 51_200, "din": 12_288, "deepfm": 65_536, "dien": 12_288}
PEERS = ("fuxictr", "torch-rechub", "torchrec")
MIXED = "reclick, bfloat16 where it pays"
REPEATS = 3
TABLE_ROWS, TABLE_STEPS = (500_000, 50_000_000), 192
TIMES_PLAIN = {"dnn": 8, "din": 5}
TIMES_PLAIN_ON_A_GPU = 10
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
"""For all but reclick. Without it, faulting in each step's large tensors can halve their speed."""


def peak_bytes(device: str) -> int:
    if device != "cpu":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def time_reclick(network: str, device: str, precision: str, rows: int | None) -> dict:
    rows = rows or ROWS[network] * (1 if device == "cpu" else 8)
    passes = Passes(
        network, workload := workload_of(network, rows), device=device, precision=precision
    )
    passes.train(steps=3)
    times = [
        (seconds_of(passes.train), passes.reset_seconds, seconds_of(passes.predict))
        for _ in range(REPEATS)
    ]
    train, reset, predict = map(statistics.median, zip(*times, strict=True))
    return {
        "rows_per_second": rows / train,
        "peak_bytes": peak_bytes(device),
        "note": f"its {rows:,} rows take {workload.bytes_of_rows / 1e9:.2f} GB of that",
        "reset": reset / train,
        "predict": train / predict,
    }


def time_plain(network: str, data: Path, device: str) -> dict:
    plain = PlainTrainer(network, dict(np.load(data)), device)
    seconds = median_seconds({"pass": plain.run_pass}, REPEATS)["pass"]
    return {"rows_per_second": len(plain.labels) / seconds, "peak_bytes": peak_bytes(device)}


def contenders(network: str, data: Path, given: argparse.Namespace) -> dict[str, dict]:
    np.savez(data, **padded(workload_of(network, given.rows or PADDED_ROWS[network])))
    shared = ["--network", network, "--data", data, "--device", given.device]
    shared += ["--threads", given.threads]
    own = ["reclick"] if network == "dien" else ["reclick", "plain"]
    commands = {name: [sys.executable, __file__, "--child", name] for name in own}
    commands["reclick"] += ["--rows", given.rows or 0]
    if given.device != "cpu" or HAS_BFLOAT16:
        commands[MIXED] = [*commands["reclick"], "--precision", "auto"]
    for peer in () if given.no_peers else PEERS:
        script = Path(__file__).with_name("peer_runs") / "speed.py"
        commands[peer] = [given.peers / "bin" / "python", script, "--peer", peer]
        commands[peer] += ["--batch-size", batch_size_of(network), "--seconds", given.seconds]
    found, environment = {}, os.environ | {"OMP_NUM_THREADS": str(given.threads)}
    for name, command in commands.items():
        words = [str(word) for word in command + shared]
        env = environment | ({} if name.startswith("reclick") else KEEP_FREED_MEMORY)
        done = subprocess.run(words, capture_output=True, text=True, env=env)
        if done.returncode:
            raise SystemExit(f"{name} failed on {network}:\n{done.stderr[-3000:]}")
        found[name] = json.loads(done.stdout)
    return found


def compare(network: str, data: Path, given: argparse.Namespace) -> dict[str, bool]:
    # The machine's pace drifts, so its ceiling is taken next to reclick's run.
    operations = operations_a_second(given.device)
    ceiling, found = operations / operations_a_row(network), contenders(network, data, given)
    rates = {name: e["rows_per_second"] for name, e in found.items() if "unsupported" not in e}
    ours, _ = rates.pop("reclick"), rates.pop(MIXED, None)
    header(network, "rows/s", "reclick's ratio", "peak GB", "note")
    for name, each in found.items():
        if "unsupported" in each:
            row(name, "", "", "", each["unsupported"])
            continue
        rate, gb = each["rows_per_second"], each["peak_bytes"] / 1e9
        row(name, f"{rate:,.0f}", f"{ours / rate:.1f}", f"{gb:.2f}", each.get("note", ""))
    row("ceiling", f"{ceiling:,.0f}", f"{ours / ceiling:.2f}", "", f"{operations / 1e9:.0f} GFLOPS")

    reset, predict = found["reclick"]["reset"], found["reclick"]["predict"]
    checks = {
        f"a reset takes {reset:.1%} of a pass, target under 2%": reset < 0.02,
        f"predict is {predict:.1f} times as fast as training, target 3": predict >= 3,
    }
    target = TIMES_PLAIN.get(network) if given.device == "cpu" else TIMES_PLAIN_ON_A_GPU
    if target and "plain" in rates:
        ratio = ours / rates["plain"]
        checks[f"{ratio:.1f} times plain PyTorch, target {target}"] = ratio >= target
    if network == "deepfm" and given.device == "cpu":
        checks[f"{ours / ceiling:.0%} of the ceiling, target 75%"] = ours >= 0.75 * ceiling
    if network == "dien" and rates:
        ratio = ours / max(rates.values())
        checks[f"{ratio:.1f} times the fastest peer, target 3"] = ratio >= 3
    return {f"{network}: {claim}": holds for claim, holds in checks.items()}


def table_sizes(device: str) -> dict[str, bool]:
    """The same steps of `dnn` on tables of 500,000 rows and of 50 million, by turns."""
    steps, runs = TABLE_STEPS, {}
    for rows in TABLE_ROWS:
        sizes = {"user": rows // 5, "item": rows * 4 // 5 - 9_407, "category": 9_407}
        workload = with_histories((2 * REPEATS + 1) * steps * 1024, sizes=sizes)
        runs[rows] = partial(Passes.take, Passes("dnn", workload, device=device).started(), steps)
    small, large = (each / steps * 1e3 for each in median_seconds(runs, 2 * REPEATS).values())
    few, many = TABLE_ROWS
    claim = f"a step takes {small:.1f} ms with {few:,} table rows and {large:.1f} with {many:,}"
    return {f"{claim}: {large / small:.2f} times, target 1.5": large <= 1.5 * small}


def start_up() -> dict[str, bool]:
    command = [Path(sys.executable).with_name("reclick"), "--help"]
    run = partial(subprocess.run, command, capture_output=True, check=True)
    seconds = median_seconds({"help": run}, repeats=9)["help"]
    return {f"reclick --help takes {seconds:.2f} s, target 0.3": seconds <= 0.3}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--network", choices=ROWS, action="append", help="only this comparison")
    add("--peers", type=Path, default=Path("build/peers"), help="the environment of `make peers`")
    add("--no-peers", action="store_true", help="compare with plain PyTorch alone")
    add("--seconds", type=float, default=8, help="how long each peer is timed")
    add("--rows", type=int, help="in a pass, to check this script quickly")
    add("--threads", type=int, default=torch.get_num_threads())
    add("--device", default="cpu")
    add("--precision", default="float32", help=argparse.SUPPRESS)
    add("--child", help=argparse.SUPPRESS)
    add("--data", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    if given.child:
        run = {
            "reclick": partial(time_reclick, precision=given.precision, rows=given.rows),
            "plain": partial(time_plain, data=given.data),
        }[given.child]
        print(json.dumps(run(given.network[0], device=given.device)))
        return 0
    if not given.no_peers and not (given.peers / "bin" / "python").exists():
        parser.error(f"{given.peers} has no environment. Run `make peers`, or give --no-peers.")
    print(f"{given.device}, {given.threads} threads, PyTorch {torch.__version__}")
    checks = {}
    with tempfile.TemporaryDirectory() as folder:
        for network in given.network or ROWS:
            checks |= compare(network, Path(folder) / "rows.npz", given)
    if not given.network:
        checks |= table_sizes(given.device) | start_up()
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
