"""Which nights the gate of `update` holds back: broken ones, and no ordinary one.

    python benchmarks/gate.py KUAIRAND

KUAIRAND is that task's folder of future.py. A model starts from its first days, and is offered each
later day in four broken forms before the true one. Complete Journey is updated week by week.
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import polars as pl
from future_tasks import Task
from reporting import complete_journey, exit_status, header, parser_for, row

import reclick

FIRST_DAYS, WEEKS = 3, 52
ORDINARY = "ordinary"
FAULTS = {
    "no clicks": pl.lit(0),
    "only clicks": pl.lit(1),
    "shuffled labels": pl.col("click").shuffle(0),
    "nine tenths of the clicks lost": pl.col("click") * (pl.col("click").cum_sum() % 10 == 0),
}


def offered(model: reclick.Model, rows: pl.DataFrame, is_ordinary: bool) -> str:
    """The first check that fails, or nothing. A broken night that passes must not be kept."""
    before = model._state, model.summary
    try:
        model.update(rows)
    except reclick.HeldBackError as error:
        if is_ordinary:
            print(error, file=sys.stderr)
            model.update(rows, force=True)
        return error.failures[0].partition(":")[0]
    if not is_ordinary:
        model._state, model.summary = before
    return ""


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("kuairand", type=Path)
    given = parser.parse_args()
    warnings.simplefilter("ignore", reclick.ReclickWarning)
    task, found = Task.read(given.kuairand), dict[str, list[str]]()
    log = pl.concat([task.past, task.future]).sort("time", maintain_order=True)
    days = [day for _, day in log.group_by(pl.col("time").dt.date(), maintain_order=True)]
    options = {"label": "click", "join": list(task.tables.values()), "seed": given.seed}
    model = reclick.train(pl.concat(days[:FIRST_DAYS]), **options)
    for day in days[FIRST_DAYS:]:
        for name, clicks in (FAULTS | {ORDINARY: pl.col("click")}).items():
            verdict = offered(model, day.with_columns(click=clicks), name == ORDINARY)
            found.setdefault(f"kuairand, {name}", []).append(verdict)

    columns = ["household_id", "product_id", "basket_id", "transaction_timestamp"]
    by_week = complete_journey("transactions").sort("week").partition_by("week")
    first, *weeks = (week.select(columns) for week in by_week)
    model = reclick.train(first, join=complete_journey("products"), epochs=1, seed=given.seed)
    found[f"Complete Journey, {ORDINARY}"] = [offered(model, week, True) for week in weeks[:WEEKS]]

    header("Periods", "Offered", "Held back", "By")
    checks = {}
    for name, verdicts in found.items():
        held = Counter(filter(None, verdicts))
        row(name, len(verdicts), held.total(), ", ".join(f"{n} {by}" for by, n in held.items()))
        wanted = 0 if name.endswith(ORDINARY) else len(verdicts)
        checks[f"{name}: {wanted} held back"] = held.total() == wanted
    return exit_status(checks)


if __name__ == "__main__":
    sys.exit(main())
