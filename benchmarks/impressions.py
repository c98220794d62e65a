"""What Smooth-AUC, several outcomes, text and MEDA are worth on logs of real impressions.

    python benchmarks/impressions.py FOLDER

FOLDER is that of future.py. Each model trains on a task's past, and scores its future once.
"""

import os
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np
from future import timed
from future_metrics import difference, impression_metrics
from future_tasks import Task
from reporting import exit_status, header, parser_for, row
from reproduction import Claims, Figure
from rivals.impressions import LAG

import reclick

NEWS = ("ebnerd", "mind")
OUTCOMES = ("click", "long_view", "like")
PURE_LOSSES = {
    "bce": {},
    "bpr": {"loss.bce_mix": 0},
    "smooth-auc": {"loss.bce_mix": 0, "loss.tau": 0.02},
}
NETWORKS, PASSES, SEEDS, EPOCHS = ("deepfm", "fibinet", "onn"), 8, 3, 4

Checks = dict[str, bool]


def trained(task: Task, given: Namespace, settings: dict) -> tuple[reclick.Model, float]:
    usual = {"label": "click", "history.lag": LAG, "seed": given.seed}
    join = list(task.tables.values()) or None
    return timed(reclick.train, task.past, join=join, settings=usual | settings)


def aucs(
    model: reclick.Model, task: Task, label: str = "click", is_live: bool = True
) -> np.ndarray:
    """By user. They are within a request where the log has requests."""
    outcome = label if model.outcomes else None
    scores = model.predict(task.future, events=task.future if is_live else None, outcome=outcome)
    return impression_metrics(scores, task.future.with_columns(click=label))["auc"]


def smooth_auc(given: Namespace) -> Checks:
    """With no other flags."""
    header("Live AUC within a request", "bce", "smooth-auc", "The gain", "Chosen", "seconds")
    checks = {}
    for task in (Task.read(given.folder / name) for name in NEWS):
        runs = [trained(task, given, {"loss": loss}) for loss in ("bce", "smooth-auc")]
        bce, smooth = (aucs(model, task) for model, _ in runs)
        summary = runs[1][0].summary
        chosen = summary["passes"][summary["kept_pass"] - 1]["trial"]
        seconds = " / ".join(f"{took:.0f}" for _, took in runs)
        row(task.name, bce.mean(), smooth.mean(), difference(smooth, bce), chosen, seconds)
        if task.name == "ebnerd":
            gains = smooth - bce
            checks["ebnerd: AUC .770"] = smooth.mean() >= 0.770
            checks["ebnerd: beats BCE"] = gains.mean() > 1.96 * gains.std() / len(gains) ** 0.5
    return checks


def pure_losses(given: Namespace) -> Checks:
    """The Smooth-AUC paper's table. Each loss gets the same search, judged within a request."""
    search = {"epochs": PASSES, "metric": "request_auc"}
    header("Live AUC within a request", *PURE_LOSSES, "Smooth-AUC less BCE", "less BPR")
    for task in (Task.read(given.folder / name) for name in NEWS):
        for network in NETWORKS:
            found = []
            for loss, own in PURE_LOSSES.items():
                settings = search | own | {"model": network, "loss": loss}
                found.append(aucs(trained(task, given, settings)[0], task))
            gains = (difference(found[-1], other) for other in found[:-1])
            row(f"{task.name}, {network}", *(each.mean() for each in found), *gains)
    return {}


def outcomes(given: Namespace) -> Checks:
    def task_of(*labels: str) -> Task:
        return Task.read(given.folder / "kuairand", labels)

    joint, seconds = trained(together := task_of(*OUTCOMES), given, {"label": ",".join(OUTCOMES)})
    header("Live AUC", "Its own model", "One model", "The gain", "Its own model's seconds")
    checks, total = {}, 0.0
    for name in OUTCOMES:
        own, took = trained(task := task_of(name), given, {"label": name})
        alone, shared, total = aucs(own, task, name), aucs(joint, together, name), total + took
        row(name, alone.mean(), shared.mean(), difference(shared, alone), f"{took:.0f}")
        checks[f"{name}: within .002"] = shared.mean() >= alone.mean() - 0.002
    print(f"\nThe one model took {seconds:.0f} seconds, {seconds / total:.2f} of the three's.")
    return checks | {"under half the time": seconds < total / 2}


def text(given: Namespace) -> Checks:
    task = Task.read(given.folder / "mind")
    ways = {
        "Title ignored": {"ignore": "title"},
        "No flags": {},
        "text.model": {"text.model": given.text_model},
    }
    header("AUC within a request", "Live", "The gain", "Frozen", "The gain", "seconds")
    found: dict[str, list[np.ndarray]] = {}
    for name, settings in ways.items():
        model, seconds = trained(task, given, settings)
        found[name] = [aucs(model, task, is_live=is_live) for is_live in (True, False)]
        pairs = zip(found[name], found["Title ignored"], strict=True)
        row(name, *(c for a, b in pairs for c in (a.mean(), difference(a, b))), f"{seconds:.0f}")
    return {
        "no flags: .643 live": found["No flags"][0].mean() >= 0.643,
        "text.model: .663 live": found["text.model"][0].mean() >= 0.663,
        "text.model: .636 frozen": found["text.model"][1].mean() >= 0.636,
    }


def meda(given: Namespace) -> Checks:
    """Under the paper's settings, so with IDs alone, and a fixed number of epochs."""
    task, claims = Task.read(given.folder / "kuairand"), Claims()
    ways = {"One epoch": {"schedule": "direct", "epochs": 1}}
    for count in (2, EPOCHS):
        ways[f"{count} direct epochs"] = {"schedule": "direct", "epochs": count}
        ways[f"MEDA, {count} epochs"] = {"schedule": "meda", "epochs": count}
    by_day = {"schedule": "meda-incremental", "periods": "day"}
    ways["One epoch, day by day"] = by_day | {"banks": 1}
    ways["Incremental MEDA, 2 banks"] = by_day | {"banks": 2}
    fixed = {"preset": "paper", "keep": "last", "split.valid": 0, "split.test": 0}
    header("Frozen AUC", "Mean", *(f"Seed {seed}" for seed in range(SEEDS)))
    found = {}
    for name, settings in ways.items():
        runs = (trained(task, given, fixed | settings | {"seed": seed}) for seed in range(SEEDS))
        values = tuple(float(aucs(model, task, is_live=False).mean()) for model, _ in runs)
        row(name, (found.setdefault(name, Figure("auc", values))).mean, *values)
    for name in list(ways)[1:-2]:
        claims.above(f"{name} against one epoch", found[name], found["One epoch"])
    claims.above("2 banks against one", *reversed(list(found.values())[-2:]))
    claims.show()
    return {}


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (smooth_auc, outcomes, text, pure_losses, meda)
}


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=list(PARTS), action="append", help="all by default")
    parser.add_argument("--text-model", default="sentence-transformers/all-MiniLM-L6-v2")
    given, checks = parser.parse_args(), {}
    warnings.simplefilter("ignore", reclick.ReclickWarning)
    os.environ["RECLICK_CACHE"] = "off"
    print("In brackets are paired 95% intervals, over users.")
    for name in given.part or PARTS:
        checks |= PARTS[name](given)
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
