"""What a study found, on the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from reclick.display.figures import difference_cells
from reclick.display.text import grid, number, plain, say, show


def show_comparison(console: Console, study: Mapping[str, Any], out: Path) -> None:
    say(console)
    first, *rest = study["verdict"]
    say(console, first, "bold")
    for sentence in rest:
        say(console, sentence)
    say(console)
    metric = study["metric"]
    table = grid("recipe", "valid", "test", "gap", "95% interval", "", numeric=(1, 2, 3, 4))
    for entry in study["ranking"]:
        values = [number((entry[part] or {}).get(metric)) for part in ("valid", "test")]
        gap = difference_cells(entry["difference"]["test" if entry["test"] else "valid"])
        table.add_row(plain(entry["name"]), *values, *gap)
    show(console, table)
    say(console)
    say(console, f"Saved to {out}.", "bold")
