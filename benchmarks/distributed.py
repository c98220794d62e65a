"""The test AUC of two ranks on TorchRec beside that of one process, with the same command.

FOLDER is the Amazon split of docs/benchmarks.md. It needs `make distributed`. The ranks run on
this machine, over loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from reporting import exit_status, header, parser_for, row

MOST_DIFFERENCE = 0.003
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def summary_of(launcher: list[str], flags: list[object]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *launcher, "-m", "reclick", "train", *flags, "--out", folder]
        done = subprocess.run(
            [*map(str, command), "--json"],
            env={"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"} | os.environ,
            stdout=subprocess.PIPE,
            check=True,
        )
    return json.loads(done.stdout)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--model", default="dnn")
    parser.add_argument("--epochs", type=int, default=8, help="passes for `auto` to share out")
    given = parser.parse_args()
    flags = [given.folder / "train", "--model", given.model, "--epochs", given.epochs]
    flags += ["--valid", given.folder / "valid.parquet", "--test", given.folder / "test.parquet"]
    flags += ["--seed", given.seed]
    runs = {
        "one process": summary_of([], flags),
        f"{given.ranks} ranks": summary_of([*TORCHRUN, f"--nproc-per-node={given.ranks}"], flags),
    }
    header("run", "chosen", "valid auc", "test auc", "test logloss")
    for name, summary in runs.items():
        kept, test = summary["passes"][summary["kept_pass"] - 1], summary["test"]
        chosen = f"{kept['trial']}, epoch {kept['epoch']}"
        row(name, chosen, summary["valid"]["auc"], test["auc"], test["logloss"])
    alone, sharded = runs.values()
    difference = sharded["test"]["auc"] - alone["test"]["auc"]
    print(f"\nThe ranks' test AUC less that of one process: {difference:+.4f}")
    return exit_status(
        {
            f"the job ran on {given.ranks} ranks": sharded["ranks"] == given.ranks,
            f"AUC within {MOST_DIFFERENCE}": abs(difference) <= MOST_DIFFERENCE,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
