"""reclick with no training flags, on the period after its log, beside LightGBM and simple rules.

    python benchmarks/future.py FOLDER

FOLDER has a folder for each task, as docs/benchmarks.md describes them. All systems get the same
threads, and each is timed from the rows in memory to its last score.
"""

import os
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from future_metrics import K, difference, impression_metrics, list_metrics
from future_picture import draw
from future_tasks import Task
from reporting import exit_status, header, parser_for, row, setting
from rivals.events import RULES, lightgbm_lists, rule_lists
from rivals.impressions import LAG, lightgbm_scores

import reclick

LEAST_NDCG = {"groceries": 0.274, "retail": 0.327, "sports": 0.039}
LEAST_AUC = {
    "ebnerd": {"live": 0.740, "frozen": 0.615},
    "mind": {"live": 0.627, "frozen": 0.580},
    "kuairand": {"live": 0.744, "frozen": 0.734},
}
OURS, LIGHTGBM, BASE_RATE = "reclick", "LightGBM", "the past's click rate"

Results = dict[str, tuple[dict[str, np.ndarray], float]]
"""For each system: its metrics by user, and its seconds."""


def timed(function: Callable, *arguments: object, **keywords: object) -> tuple[object, float]:
    began = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - began


def train(task: Task, given: Namespace, **settings: object) -> tuple[reclick.Model, float]:
    join, settings = list(task.tables.values()) or None, settings | dict(given.set)
    model, seconds = timed(reclick.train, task.past, join=join, seed=given.seed, settings=settings)
    if given.keep_models:
        model.save(given.keep_models / task.name)
    return model, seconds


def on_events(task: Task, given: Namespace) -> Results:
    model, training = train(task, given)
    lists, scoring = timed(model.recommend, task.users, k=K, time=task.cut)
    runs = {
        OURS: (lists, training + scoring),
        LIGHTGBM: timed(lightgbm_lists, task, torch.get_num_threads(), given.seed),
        **{rule: timed(rule_lists, task, rule) for rule in RULES},
    }
    return {name: (list_metrics(got, task.future), took) for name, (got, took) in runs.items()}


def on_impressions(task: Task, given: Namespace) -> dict[str, Results]:
    model, training = train(task, given, label="click", history={"lag": LAG})
    rows, cases = task.future.drop("click"), {}
    for case, events in {"live": task.future, "frozen": None}.items():
        scores, scoring = timed(model.predict, rows, events=events)
        threads = torch.get_num_threads()
        runs = {
            OURS: (scores, training + scoring),
            LIGHTGBM: timed(lightgbm_scores, task, case == "live", threads, given.seed),
            BASE_RATE: timed(np.full, len(rows), task.past["click"].mean()),
        }
        cases[case] = {
            name: (impression_metrics(got, task.future), took) for name, (got, took) in runs.items()
        }
    return cases


def report(title: str, results: Results, **metrics: str) -> dict[str, dict[str, float]]:
    """Prints a table of the metrics, under their headings. Gives them by metric and system."""
    header(title, *(h for name in metrics.values() for h in (name, "reclick less it")), "seconds")
    for system, (values, seconds) in results.items():
        cells = []
        for metric in metrics:
            gap = "" if system == OURS else difference(results[OURS][0][metric], values[metric])
            cells += [values[metric].mean(), gap]
        row(system, *cells, f"{seconds:.0f}")
    return {m: {name: each[0][m].mean() for name, each in results.items()} for m in metrics}


def main() -> int:
    parser, names = parser_for(__doc__), [*LEAST_NDCG, *LEAST_AUC]
    add = parser.add_argument
    add("folder", type=Path)
    add("--task", choices=names, action="extend", nargs="+", help="all by default")
    add("--keep-models", type=Path, metavar="DIR", help="gets a model folder for each task")
    add("--picture", type=Path, metavar="FILE", help="gets the event tasks' NDCG as bars")
    add("--set", type=setting, action="append", default=[], help="key=value, for reclick")
    given, checks, ndcgs = parser.parse_args(), {}, {}
    folders = [given.folder / name for name in given.task or names]
    if missing := [each.name for each in folders if not (each / "task.json").exists()]:
        parser.error(f"{given.folder} lacks {', '.join(missing)}. Choose tasks with --task.")
    warnings.simplefilter("ignore", reclick.ReclickWarning)
    os.environ["RECLICK_CACHE"] = "off"
    print(f"Threads: {torch.get_num_threads()}. In brackets are paired 95% intervals, over users.")
    for task in map(Task.read, folders):
        if least := LEAST_NDCG.get(task.name):
            found = report(
                task.name, on_events(task, given), ndcg=f"NDCG@{K}", recall=f"recall@{K}"
            )
            ndcgs[task.name] = found["ndcg"]
            checks[f"{task.name}: NDCG@{K} {least}"] = found["ndcg"][OURS] >= least
            if given.picture:
                draw(ndcgs, given.picture)
            continue
        auc = "AUC within a request" if "request_id" in task.future else "AUC"
        for case, results in on_impressions(task, given).items():
            title, least = f"{task.name}, {case}", LEAST_AUC[task.name][case]
            aucs, losses = report(title, results, auc=auc, logloss="log loss").values()
            checks[f"{title}: AUC {least:.3f}"] = aucs[OURS] >= least
            if case == "frozen":
                checks[f"{title}: log loss beats the base rate"] = losses[OURS] < losses[BASE_RATE]
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
