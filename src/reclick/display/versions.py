"""The versions of a model folder, as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console

from reclick.display.text import grid, number, plain, say, show


def show_versions(console: Console, versions: Sequence[Mapping[str, Any]]) -> None:
    wanted = dict.fromkeys([*(each["metric"] for each in versions), "auc", "logloss"])
    measured = [each["metrics"] or {} for each in versions]
    names = [name for name in wanted if any(each.get(name) is not None for each in measured)]
    headers = "version", "status", "saved (UTC)", "trained on", *names, "measured on"
    table = grid(*headers, numeric=tuple(range(4, 4 + len(names))))
    for each, metrics in zip(versions, measured, strict=True):
        part = each["measured_on"] or "new, before training"
        cells = (
            each["version"],
            each["status"],
            each["saved"][:16].replace("T", " "),
            each["trained_on"] or "(cannot be read)",
            *(number(metrics.get(name)) for name in names),
            f"{metrics['rows']:,} rows: {part}" if metrics else "-",
        )
        table.add_row(*map(plain, cells), style="bold" if each["status"] == "current" else "")
    show(console, table)
    if len(versions) > 1:
        say(console, "Each was measured on its own rows, so the figures move with the data too.")
