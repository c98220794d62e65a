"""Train on the Amazon split's first part and update with its second, with 1 bank and with 4.

python benchmarks/bank_updates.py FOLDER
"""

import sys
import tempfile
from pathlib import Path

from reporting import exit_status, header, parser_for, row

import reclick

RECIPE = {"model": "dnn", "preset": "paper", "schedule": "meda-incremental", "progress": False}


def auc_after_update(folder: Path, **options) -> float:
    first, second = sorted((folder / "train").iterdir())
    with tempfile.TemporaryDirectory() as model:
        reclick.train(first, **RECIPE, **options).save(model)
        summary = reclick.load(model).update(second, progress=False, test=folder / "test.parquet")
    return summary["test"]["auc"]


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path, help="with train/, valid.parquet and test.parquet")
    given, checks = parser.parse_args(), {}
    files = {name: given.folder / f"{name}.parquet" for name in ("valid", "test")}
    header("part 1, then part 2", "test, 1 bank", "test, 4 banks")
    for name, parts in {"validated on a split": {}, "validated on the given file": files}.items():
        one, four = (
            auc_after_update(given.folder, banks=k, seed=given.seed, **parts) for k in (1, 4)
        )
        row(name, one, four)
        checks[f"4 banks gain 0.01 on 1, {name}"] = four - one >= 0.01
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
