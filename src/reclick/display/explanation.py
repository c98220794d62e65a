"""What `explain` found, as tables."""

import math
from collections.abc import Mapping
from typing import Any

from rich.console import Console

from reclick.display.figures import listed, span
from reclick.display.sheets import INTERVAL, Bar, Sheet, title_of
from reclick.display.text import grid, number, plain, say, show

_MOST_PARTS = 30
_MOST_REASONS = 10


def importance_sheet(found: Mapping[str, Any]) -> Sheet:
    losses, intervals = found["importance"], found["intervals"]
    unused = [name for name in losses if not losses[name] and not any(intervals[name] or ())]
    used = [name for name in losses if name not in unused]
    metric, rows, bars = title_of(found["metric"], dict(found)), [], []
    for name in used[:_MOST_PARTS]:
        low, high = intervals[name] or (0, 0)
        verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
        word = {"better": "", "worse": "it does harm"}.get(verdict, verdict) * bool(intervals[name])
        rows.append([name, f"{losses[name]:+.4f}", span(intervals[name], signed=True), word])
        bars.append(Bar.of(losses[name], intervals[name], verdict))
    notes = [
        f"What {metric} loses from {number(found['value'])} when the input is shuffled among "
        f"{found['rows']:,} rows. Inputs that say the same can stand in for each other."
    ]
    if rest := used[_MOST_PARTS:]:
        notes.append(f"Worth less: {listed(rest)}.")
    if unused:
        notes.append(f"Shuffling changes nothing: {', '.join(unused)}.")
    return Sheet(["input", f"loss in {metric}", INTERVAL, ""], rows, notes, bars)


def show_contributions(console: Console, found: Mapping[str, Any]) -> None:
    for at, row in enumerate(found["rows"]):
        if at:
            say(console)
        say(console, f"Row {row['row']} has the score {row['score']:.4g}", "bold")
        table, each = grid(found["scale"], "from", numeric=(0,)), row["contributions"]
        # Three decimals suit a logit. A value may be of any size.
        size = max(abs(row["baseline"]), abs(row["total"])) if found["scale"] == "value" else 1
        form = f"+,.{max(3 - math.floor(math.log10(size or 1)), 0)}f"
        table.add_row(f"{row['baseline']:{form}}", "the baseline: an average row", style="dim")
        shown = [one for one in each[:_MOST_REASONS] if one["contribution"]]
        for one in shown:
            style = "green" if one["contribution"] > 0 else "red"
            table.add_row(plain(f"{one['contribution']:{form}}", style), plain(one["label"]))
        if rest := [one["contribution"] for one in each[len(shown) :] if one["contribution"]]:
            table.add_row(f"{sum(rest):{form}}", f"{len(rest)} more", style="dim")
        table.add_row(f"{row['total']:{form}}", "in all", style="bold")
        show(console, table)
