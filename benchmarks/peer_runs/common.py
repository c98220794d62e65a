"""What the peers' programs share. They run in the peers' environment, which has no reclick."""

import argparse
import json
import time
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score


def arguments(settings: dict, variants: dict[str, dict] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("result", type=Path)
    if variants:
        parser.add_argument("variant", choices=variants)
    parser.add_argument("--settings", type=json.loads, default={})
    given = parser.parse_args()
    given.settings = settings | (variants[given.variant] if variants else {}) | given.settings
    return given


def read_split(folder: Path) -> dict[str, pl.DataFrame]:
    files = {"train": "train/*.parquet", "valid": "valid.parquet", "test": "test.parquet"}
    return {part: pl.read_parquet(folder / name) for part, name in files.items()}


class Recorder:
    """Validation AUC by the time of day, from which the caller takes the process's start."""

    def __init__(self, given: argparse.Namespace) -> None:
        self._given, self._points = given, []

    def validated(self, auc: float) -> None:
        self._points.append({"at": time.time(), "valid_auc": auc})

    def finish(self, labels, scores) -> None:
        test_auc, settings = roc_auc_score(labels, scores), self._given.settings
        result = {"points": self._points, "test_auc": test_auc, "settings": settings}
        self._given.result.write_text(json.dumps(result))
