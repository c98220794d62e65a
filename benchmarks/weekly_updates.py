"""A year of weekly updates on Complete Journey: the next week's AUC, with time and disk.

    python benchmarks/weekly_updates.py

Each model starts from week 1, and each later week is scored before it is trained on. All are
measured on the same purchases, each beside one negative drawn by that week's popularity. An update
is timed from loading the folder to having saved it. Signals and catching up are off, so that the
banks alone carry what earlier weeks taught.
"""

import shutil
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import polars as pl
from reporting import complete_journey, exit_status, header, parser_for, row

import reclick

SETTINGS = {
    "negatives.sampling": "popularity",
    "negatives.redraw": False,
    "history": 20,
    "split.test": 0,
    "signals": False,
    "catch_up": False,
}
QUARTERS = {
    "weeks 2-13": range(2, 14),
    "14-26": range(14, 27),
    "27-39": range(27, 40),
    "40-52": range(40, 53),
}
DIRECT_EPOCHS = 2


def quarter_ends() -> list[int]:
    return [weeks[-1] for weeks in QUARTERS.values()]


def play(weeks: dict[int, pl.DataFrame], folder: Path, banks: int, repeats: int, seed: int) -> dict:
    """`repeats` passes over each week with the same bank are direct epochs."""
    settings = SETTINGS | {"calibration.method": "none", "batch_size": 512}
    options = {"schedule": "meda-incremental", "banks": banks, "seed": seed, "settings": settings}
    reclick.train(weeks[1], join=complete_journey("products"), progress=False, **options).save(
        folder
    )
    aucs, seconds, ends = {}, [], quarter_ends()
    for week in range(2, ends[-1] + 1):
        began = time.perf_counter()
        model = reclick.load(folder)
        aucs[week] = model.update(weeks[week], progress=False)["valid"]["auc"]
        for _ in range(repeats - 1):
            model.update(weeks[week], force=True, progress=False)
        model.save(folder)
        seconds.append(time.perf_counter() - began)
        if week == ends[0]:
            shutil.copytree(folder, folder.with_name(f"{folder.name}, frozen"))
    version = folder / "versions" / (folder / "CURRENT").read_text().strip()
    megabytes = sum(file.stat().st_size for file in version.iterdir()) / 1e6
    return {"aucs": aucs, "cost": (f"{statistics.median(seconds):.1f}", f"{megabytes:.0f}")}


def frozen(weeks: dict[int, pl.DataFrame], folder: Path, until_then: dict[int, float]) -> dict:
    """Its weights stay as they were, but its histories are kept current."""
    model, aucs = reclick.load(folder), dict(until_then)
    ends = quarter_ends()
    for week in range(ends[0] + 1, ends[-1] + 1):
        events = pl.concat(weeks[each] for each in range(ends[0] + 1, week + 1))
        aucs[week] = model.evaluate(weeks[week], events=events)["auc"]
    return {"aucs": aucs, "cost": ("", "")}


def main() -> int:
    seed = parser_for(__doc__).parse_args().seed
    warnings.simplefilter("ignore", reclick.ReclickWarning)
    columns = ["household_id", "product_id", "basket_id", "transaction_timestamp"]
    by_week = complete_journey("transactions").partition_by("week", as_dict=True)
    weeks = {week: rows.select(columns) for (week,), rows in by_week.items()}
    recipes = {
        "1 bank": (1, 1),
        "2 banks": (2, 1),
        "4 banks": (4, 1),
        f"{DIRECT_EPOCHS} direct epochs": (1, DIRECT_EPOCHS),
    }
    header("mean next-week AUC", *QUARTERS, "s an update", "MB a version")
    means, stopped = {}, f"4 banks, frozen after week {quarter_ends()[0]}"
    with tempfile.TemporaryDirectory() as scratch:
        results = {}
        for name in [*recipes, stopped]:
            if name in recipes:
                results[name] = play(weeks, Path(scratch, name), *recipes[name], seed)
            else:
                results[name] = frozen(
                    weeks, Path(scratch, "4 banks, frozen"), results["4 banks"]["aucs"]
                )
            aucs = results[name]["aucs"]
            means[name] = [
                statistics.mean(aucs[week] for week in span) for span in QUARTERS.values()
            ]
            row(name, *means[name], *results[name]["cost"])
    row(
        "4 banks less 1",
        *(four - one for four, one in zip(means["4 banks"], means["1 bank"], strict=True)),
        "",
        "",
    )
    later = zip(means["4 banks"][1:], means[stopped][1:], strict=True)
    return exit_status({"updated beats frozen in each later quarter": all(a > b for a, b in later)})


if __name__ == "__main__":
    sys.exit(main())
