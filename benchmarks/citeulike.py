"""The defaults on CiteULike-a, with no training flags and with each ranking loss.

python benchmarks/citeulike.py FOLDER [--part defaults|losses]
"""

import sys
from pathlib import Path

from reporting import header, row, run_parts

import reclick

METRICS = ("user_auc", "mrr", "hit@10")


def reaches(train, targets: dict[str, float], **options) -> dict[str, bool]:
    run = train(**options)
    row(run["loss"], f"{run['kept_pass']} of {len(run['passes'])}", *map(run["test"].get, METRICS))
    return {
        f"{run['loss']}: {metric} reaches {target}": run["test"][metric] >= target
        for metric, target in targets.items()
    }


def defaults(train) -> dict[str, bool]:
    header("no flags", "kept pass", *METRICS)
    return reaches(train, {"user_auc": 0.95, "mrr": 0.57})


def losses(train) -> dict[str, bool]:
    header("--loss", "kept pass", *METRICS)
    targets = {"user_auc": 0.94, "mrr": 0.52, "hit@10": 0.83}
    return reaches(train, targets, loss="smooth-auc") | reaches(train, {}, loss="bpr")


def trainer(folder: Path, seed: int, **options) -> dict:
    data, valid, test = (folder / f"{name}.csv.gz" for name in ("train", "valid", "test"))
    return reclick.train(data, valid=valid, test=test, seed=seed, progress=False, **options).summary


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, "with train, valid and test.csv.gz", [defaults, losses], trainer))
