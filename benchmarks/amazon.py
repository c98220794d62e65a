"""The defaults, and updates with several banks, on the Amazon Sports split.

python benchmarks/amazon.py FOLDER [--part defaults|updates]
"""

import sys
import tempfile
from pathlib import Path

from reporting import header, row, run_parts

import reclick

TARGETS_BY_ENSEMBLE = {1: 0.841, 8: 0.846}


def defaults(train) -> dict[str, bool]:
    header("--ensemble", "passes", "valid, pass 1", "valid", "test")
    checks = {}
    for size, target in TARGETS_BY_ENSEMBLE.items():
        run = train(ensemble=size)
        passes, test = run["passes"], run["test"]["auc"]
        row(size, len(passes), passes[0]["valid"]["auc"], run["valid"]["auc"], test)
        checks[f"an ensemble of {size} reaches {target}"] = test >= target
    return checks


def updates(train) -> dict[str, bool]:
    header("part 1, then part 2", "test, 1 bank", "test, 4 banks")
    options = {"model": "dnn", "preset": "paper", "schedule": "meda-incremental", "in_two": True}
    checks = {}
    for name, split in {"validated on a split": True, "validated on the given file": False}.items():
        one, four = (train(banks=k, split=split, **options)["test"]["auc"] for k in (1, 4))
        row(name, one, four)
        checks[f"4 banks gain 0.01 on 1, {name}"] = four - one >= 0.01
    return checks


def trainer(folder: Path, seed: int, in_two: bool = False, split: bool = False, **options) -> dict:
    held_out = {name: folder / f"{name}.parquet" for name in ("valid", "test")}
    options |= {"seed": seed, "progress": False, **({} if split else held_out)}
    if not in_two:
        return reclick.train(folder / "train", **options).summary
    first, second = sorted((folder / "train").iterdir())
    with tempfile.TemporaryDirectory() as model:
        reclick.train(first, **options).save(model)
        return reclick.load(model).update(second, progress=False, test=held_out["test"])


if __name__ == "__main__":
    parts = [defaults, updates]
    sys.exit(run_parts(__doc__, "with train/, valid.parquet and test.parquet", parts, trainer))
