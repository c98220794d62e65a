"""One-epoch overfitting and MEDA on the Amazon Sports split.

python benchmarks/amazon.py FOLDER [--part schedules|networks|defaults|updates]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from reporting import header, row, run_parts

import reclick


def schedules(train) -> dict[str, bool]:
    train = partial(train, model="dnn", preset="paper", epochs=6)
    runs = {schedule: train(schedule=schedule) for schedule in ("direct", "meda")}
    curves = {name: [each["valid"]["auc"] for each in run["passes"]] for name, run in runs.items()}
    one_epoch = train(epochs=1)["test"]["auc"]
    header("dnn, paper preset", *(f"valid {epoch}" for epoch in range(1, 7)), "test")
    row("one epoch", curves["meda"][0], *[""] * 5, one_epoch)
    for name, run in runs.items():
        row(name, *curves[name], run["test"]["auc"])
    direct, meda = curves["direct"], curves["meda"]
    tests = {name: run["test"]["auc"] for name, run in runs.items()}
    return {
        "the last direct epoch is below the best": direct[-1] < max(direct),
        "MEDA gains 0.01 on one epoch": min(max(meda) - meda[0], tests["meda"] - one_epoch) >= 0.01,
        "MEDA beats the best direct epoch": max(meda) > max(direct)
        and tests["meda"] > tests["direct"],
    }


def networks(train) -> dict[str, bool]:
    header("paper preset", "valid, 1 epoch", "valid, 2 of MEDA", "test, 1 epoch", "test, 2 of MEDA")
    checks = {}
    for network in ("dnn", "din", "dien", "mimn", "adfm"):
        runs = [train(model=network, preset="paper", epochs=n, keep="last") for n in (1, 2)]
        aucs = [run[part]["auc"] for part in ("valid", "test") for run in runs]
        row(network, *aucs)
        checks[f"{network}: two epochs of MEDA beat one"] = aucs[1] > aucs[0] and aucs[3] > aucs[2]
    return checks


def defaults(train) -> dict[str, bool]:
    header("defaults", "valid, 1 epoch", "valid, kept", "kept pass", "test")
    runs = {network: train(model=network) for network in ("dnn", "din")}
    for network, run in runs.items():
        kept = f"{run['kept_pass']} of {len(run['passes'])}"
        row(
            network, run["passes"][0]["valid"]["auc"], run["valid"]["auc"], kept, run["test"]["auc"]
        )
    return {"din reaches 0.828": runs["din"]["test"]["auc"] >= 0.828}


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
    parts = [schedules, networks, defaults, updates]
    sys.exit(run_parts(__doc__, "with train/, valid.parquet and test.parquet", parts, trainer))
