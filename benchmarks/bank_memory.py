"""Peak memory of `train` and `update` with 8 banks, against that with 1.

    python benchmarks/bank_memory.py

The tables are made wide, so that a bank is a large part of the process.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from reporting import exit_status, header, row

import reclick

ROWS, DIM = 150_000, 1024


def peak_megabytes(*arguments: object) -> float:
    command = [sys.executable, "-m", "reclick", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> int:
    peaks = {}
    with tempfile.TemporaryDirectory() as scratch:
        log = reclick.simulate(ROWS, users=2 * ROWS, items=ROWS).select("user", "item", "label")
        first, second, model = (Path(scratch, name) for name in ("1.parquet", "2.parquet", "model"))
        log.head(ROWS * 9 // 10).write_parquet(first)
        log.tail(ROWS // 10).write_parquet(second)
        small_network = ["--dim", DIM, "--set", "network.hidden=8", "--batch-size", 1024]
        for banks in (1, 8):
            options = ["--schedule", "meda-incremental", "--banks", banks, *small_network]
            training = peak_megabytes("train", first, "--out", f"{model}{banks}", *options)
            peaks[banks] = training, peak_megabytes("update", f"{model}{banks}", second)
        bank = next(Path(f"{model}1").rglob("bank-0.safetensors")).stat().st_size / 1e6
    header(f"peak MB, with banks of {bank:.0f} MB", "1 bank", "8 banks", "ratio")
    checks = {}
    for name, one, eight in zip(("train", "update"), peaks[1], peaks[8], strict=True):
        row(name, f"{one:.0f}", f"{eight:.0f}", f"{eight / one:.2f}")
        checks[f"{name}: within 1.3 times"] = eight <= 1.3 * one
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
