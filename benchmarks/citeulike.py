"""Smooth-AUC beside BCE and BPR on CiteULike-a.

python benchmarks/citeulike.py FOLDER [--part paper|defaults]
"""

import sys
from pathlib import Path

from reporting import header, row, run_parts

import reclick

METRICS = ("user_auc", "mrr", "hit@10")
PUBLISHED = {
    "deepfm": (0.892, 0.339, 0.689),
    "fibinet": (0.889, 0.347, 0.691),
    "onn": (0.891, 0.351, 0.690),
}
TARGET_WITHOUT_PRESET = (0.94, 0.52, 0.83)


def reaches(results: list[float], targets: tuple[float, ...]) -> bool:
    return all(result > target for result, target in zip(results, targets, strict=True))


def paper(train) -> dict[str, bool]:
    header("paper preset", "loss", "kept pass", *METRICS)
    checks = {}
    for network, published in PUBLISHED.items():
        results = train(model=network, loss="smooth-auc", preset="paper")
        checks[f"{network} beats the paper's {published}"] = reaches(results, published)
    train(model="deepfm", loss="bce", preset="paper")
    return checks


def defaults(train) -> dict[str, bool]:
    header("defaults", "loss", "kept pass", *METRICS)
    results = {loss: train(model="deepfm", loss=loss) for loss in ("smooth-auc", "bce", "bpr")}
    return {
        f"deepfm reaches {TARGET_WITHOUT_PRESET}": reaches(
            results["smooth-auc"], TARGET_WITHOUT_PRESET
        )
    }


def trainer(folder: Path, seed: int, **options) -> list[float]:
    data, valid, test = (folder / f"{name}.csv.gz" for name in ("train", "valid", "test"))
    options |= {"metric": "user_auc", "seed": seed, "progress": False}
    run = reclick.train(data, valid=valid, test=test, **options).summary
    results = [run["test"][metric] for metric in METRICS]
    row(options["model"], run["loss"], f"{run['kept_pass']} of {len(run['passes'])}", *results)
    return results


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, "with train, valid and test.csv.gz", [paper, defaults], trainer))
