"""The data sets of the two papers, from a split's folder or from the raw files."""

from functools import cache, partial
from pathlib import Path

import polars as pl
from protocols import amazon_books, taobao
from runs import Data

from reclick.api.dataset import DataSet

VALIDATION_NEGATIVES = 20


def meda_data(paths: list[Path]) -> Data:
    name, first = _name(paths), paths[0]
    # No rows are held out for validation, since the number of epochs is fixed.
    data = partial(Data, name, settings={"split.valid": 0})
    if len(paths) == 1 and first.is_dir():
        train, test = _inside(first, "train", "test.parquet")
        # The paper's sizes are for three million items.
        return data(partial(DataSet, train, test=test), "amazon", hash_sizes=(100, 1_000, 10_000))
    if len(paths) == 1:
        return data(partial(taobao, first), "taobao")
    if len(paths) == 2:
        return data(partial(amazon_books, *paths), "amazon")
    raise SystemExit("Give a split's folder, Amazon's reviews and meta files, or Taobao's file.")


def smooth_auc_data(paths: list[Path]) -> Data:
    name, (first, *tables) = _name(paths), paths
    if not first.is_dir():
        load = partial(DataSet, first, join=tables or None)
        return Data(name, load, "yidian", settings={"split.method": "time"})
    train, valid, test = _inside(first, "train.csv.gz", "valid.csv.gz", "test.csv.gz")

    def load() -> DataSet:
        # Fewer negatives estimate the same user_auc, and all 100 cost more than a pass.
        is_early = pl.int_range(pl.len()).over("uid", "label") < VALIDATION_NEGATIVES
        return DataSet(train, pl.read_csv(valid).filter(is_early), test)

    @cache
    def slices() -> dict[str, pl.DataFrame]:
        counts = pl.read_csv(train)["uid"].value_counts()
        light = counts.filter(pl.col("count") <= pl.col("count").quantile(0.25))
        return {"light users": pl.read_csv(test).join(light, on="uid", how="semi")}

    return Data(name, load, "citeulike", slices=slices)


def _name(paths: list[Path]) -> str:
    """With the size, so that a slice of a file does not stand in for the whole."""
    for path in paths:
        if not path.exists():
            raise SystemExit(f"{path} does not exist.")
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    size = sum(file.stat().st_size for file in files)
    return f"{', '.join(path.resolve().name for path in paths)} ({size} bytes)"


def _inside(folder: Path, *names: str) -> list[Path]:
    if missing := [name for name in names if not (folder / name).exists()]:
        raise SystemExit(f"{folder} lacks {', '.join(missing)}. See docs/papers.md.")
    return [folder / name for name in names]
