"""What `reclick train` reaches with no training flags, beside one epoch.

FOLDER holds amazon-sports/, citeulike-a/, movielens-small/ and formats/criteo-raw.txt.gz, as
docs/benchmarks.md describes them.
"""

import sys
import warnings
from pathlib import Path

import polars as pl
from reporting import complete_journey, exit_status, header, parser_for, row

import reclick

JOURNEY_WEEKS = 4


def logs(folder: Path) -> dict[str, dict]:
    """The arguments of `train` for each log. None is about training."""
    amazon, citeulike = folder / "amazon-sports", folder / "citeulike-a"
    movielens = folder / "movielens-small"
    found = {
        "amazon": {"data": amazon / "train"},
        "citeulike": {"data": citeulike / "train.csv.gz"},
        "journey": {
            "data": complete_journey("transactions").filter(pl.col("week") <= JOURNEY_WEEKS),
            "join": complete_journey("products"),
            "settings": {"negatives.sampling": "popularity"},
        },
        "movielens": {"data": movielens / "ratings.csv.gz", "join": movielens / "movies.csv"},
        "criteo": {"data": folder / "formats" / "criteo-raw.txt.gz"},
    }
    for part in ("valid", "test"):
        found["amazon"][part] = amazon / f"{part}.parquet"
        found["citeulike"][part] = citeulike / f"{part}.csv.gz"
    return found | {"amazon-ensemble": found["amazon"] | {"ensemble": 8}}


def checks_of(name: str, test: dict, one_epoch: float) -> dict[str, bool]:
    return {
        "amazon": {"Amazon: AUC 0.846": test["auc"] >= 0.846},
        "amazon-ensemble": {"Amazon, an ensemble of 8: AUC 0.846": test["auc"] >= 0.846},
        "citeulike": {
            "CiteULike: user_auc 0.96": (test["user_auc"] or 0) >= 0.96,
            "CiteULike: mrr 0.59": (test["mrr"] or 0) >= 0.59,
        },
        "journey": {"Complete Journey: better than one epoch": test["auc"] > one_epoch},
    }.get(name, {f"{name}: no worse than one epoch": test["auc"] >= one_epoch})


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--log", choices=logs(Path()), action="append", help="all by default")
    arguments, checks = parser.parse_args(), {}
    warnings.simplefilter("ignore", reclick.ReclickWarning)
    header("log", "chosen", "passes", "valid auc", "one epoch", "auc", "user_auc", "mrr")
    for name, given in logs(arguments.folder).items():
        if name not in (arguments.log or [name]):
            continue
        given = given | {"seed": arguments.seed}
        one_epoch = reclick.train(**given | {"epochs": 1, "ensemble": 1}).summary["test"]["auc"]
        summary = reclick.train(**given, progress=True).summary
        test, kept = summary["test"], summary["passes"][summary["kept_pass"] - 1]
        chosen = f"{kept['trial']}, epoch {kept['epoch']}"
        measured = (test[metric] for metric in ("auc", "user_auc", "mrr"))
        row(name, chosen, len(summary["passes"]), summary["valid"]["auc"], one_epoch, *measured)
        checks |= checks_of(name, test, one_epoch)
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
