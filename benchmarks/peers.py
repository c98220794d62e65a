"""reclick with no training flags against FuxiCTR's winning run and LightGBM, on the Amazon split.

    make peers
    python benchmarks/peers.py FOLDER

Each is a process of its own with the same threads, timed from its start to its end. FuxiCTR runs
with plain layers and with BARS's, and reclick must be faster than each that gets near its best.
Both run with each seed. The checks are on the means, and the picture is of the first seed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from reporting import exit_status, header, row

PROGRAMS = Path(__file__).parent / "peer_runs"
OURS, LIGHTGBM = "reclick, no flags", "LightGBM"
FUXICTR = {
    "plain": "FuxiCTR's tuned DIN, plain layers",
    "bars": "FuxiCTR's tuned DIN, BARS's layers",
}
TARGET_AUC = 0.841
# A peer that is far below its known best is set up wrongly, and beating it would say nothing.
LEAST_FUXICTR_AUC = 0.836
THREAD_VARIABLES = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "POLARS_MAX")
POLL_SECONDS = 0.05


def run_reclick(folder: Path, scratch: Path, seed: int = 0) -> dict:
    """A pass counts when its line is in the log, so reading the data is on the clock too."""
    log, summary, arrivals = scratch / f"log-{seed}.jsonl", scratch / "summary.json", []
    command = [sys.executable, "-m", "reclick", "train", folder / "train", "--json"]
    command += ["--valid", folder / "valid.parquet", "--test", folder / "test.parquet"]
    command += ["--out", scratch / "model", "--log", log, "--seed", str(seed)]
    # An empty cache, so that no earlier run has prepared the data.
    env, began = os.environ | {"RECLICK_CACHE": str(scratch / f"cache-{seed}")}, time.time()
    with summary.open("w") as out, subprocess.Popen(command, stdout=out, env=env) as process:
        while True:
            is_over = process.poll() is not None
            lines = log.read_text().count("\n") if log.exists() else 0
            arrivals += [time.time() - began] * (lines - len(arrivals))
            if is_over:
                break
            time.sleep(POLL_SECONDS)
    seconds = time.time() - began
    if process.returncode:
        raise SystemExit(f"reclick train failed with status {process.returncode}.")
    passes = [json.loads(line) for line in log.read_text().splitlines()]
    points = [
        {"seconds": at, "valid_auc": each["valid"]["auc"], "trial": each["trial"]}
        for at, each in zip(arrivals, passes, strict=True)
    ]
    test_auc = json.loads(summary.read_text())["test"]["auc"]
    return {"seconds": seconds, "test_auc": test_auc, "points": points}


def run_peer(python: Path, program: str, folder: Path, scratch: Path, *options: str) -> dict:
    file, began = scratch / f"{program}.json", time.time()
    command = [python, PROGRAMS / f"{program}.py", folder, file, *options]
    if status := subprocess.run(command, stdout=sys.stderr).returncode:
        raise SystemExit(f"{program}.py failed with status {status}.")
    seconds, result = time.time() - began, json.loads(file.read_text())
    for point in result["points"]:
        point["seconds"] = point.pop("at") - began
    return {"seconds": seconds, **result}


def run_fuxictr(python: Path, folder: Path, scratch: Path, layers: str, seed: int) -> dict:
    options = layers, "--settings", json.dumps({"seed": seed})
    return run_peer(python, "fuxictr_din", folder, scratch, *options)


def mean_of(runs: list[dict]) -> dict:
    return {key: statistics.mean(run[key] for run in runs) for key in ("seconds", "test_auc")}


def checks(runs: dict[str, dict]) -> dict[str, bool]:
    ours, fuxictr = runs[OURS], [runs[name] for name in FUXICTR.values() if name in runs]
    near_best = [run for run in fuxictr if run["test_auc"] > LEAST_FUXICTR_AUC]
    fastest = min(run["seconds"] for run in near_best or fuxictr)
    return {
        f"reclick reaches a test AUC of {TARGET_AUC}": ours["test_auc"] >= TARGET_AUC,
        "reclick's whole command takes less time than FuxiCTR's run": ours["seconds"] < fastest,
        f"FuxiCTR is near its best, above {LEAST_FUXICTR_AUC}": bool(near_best),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("folder", type=Path, help="with train/, valid.parquet and test.parquet")
    add("--peers", type=Path, default=Path("build/peers"), help="the environment of `make peers`")
    add("--out", type=Path, default=Path("build"), help="where peers.json and peers.png go")
    add("--threads", type=int, default=os.cpu_count())
    add("--layers", nargs="+", choices=FUXICTR, default=list(FUXICTR), help="FuxiCTR's runs")
    add("--seeds", type=int, default=3, help="how many, for reclick and FuxiCTR")
    given = parser.parse_args()
    python = given.peers / "bin" / "python"
    if not python.exists():
        parser.error(f"{given.peers} is no environment. Run: make peers PEERS={given.peers}")
    os.environ.update({f"{name}_THREADS": str(given.threads) for name in THREAD_VARIABLES})

    given.out.mkdir(parents=True, exist_ok=True)
    data, picture, runs = given.out / "peers.json", given.out / "peers.png", {}
    with tempfile.TemporaryDirectory() as scratch:
        where = given.folder, Path(scratch)
        seeded = {OURS: partial(run_reclick, *where)}
        seeded |= {
            FUXICTR[each]: partial(run_fuxictr, python, *where, each) for each in given.layers
        }
        programs = [
            (n, partial(run, seed)) for seed in range(given.seeds) for n, run in seeded.items()
        ]
        programs.append((LIGHTGBM, partial(run_peer, python, "lightgbm_counts", *where)))
        for name, program in programs:
            print(f"Running {name}.", file=sys.stderr)
            runs.setdefault(name, []).append(program())
            # After each, so that a later failure loses no finished run.
            firsts = {each: own[0] for each, own in runs.items()}
            results = {"threads": given.threads, "runs": firsts, "by_seed": runs}
            data.write_text(json.dumps(results, indent=1))
    header(f"Threads: {given.threads}", "Passes or trees", "Valid AUC", "Test AUC", "Seconds")
    for name, own in runs.items():
        for run in own:
            best = max(point["valid_auc"] for point in run["points"])
            row(name, len(run["points"]), best, run["test_auc"], round(run["seconds"]))
    subprocess.run([python, PROGRAMS / "plot.py", data, picture], check=True)
    print(f"\nWrote {data} and {picture}.")
    return exit_status(checks({name: mean_of(own) for name, own in runs.items()}))


if __name__ == "__main__":
    sys.exit(main())
