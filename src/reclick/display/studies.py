"""A study as it happens: a line for each run, and on a terminal a bar for the one in hand."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console

from reclick.display import text
from reclick.display.figures import duration
from reclick.display.live import LiveDisplay
from reclick.display.tables import show_data

_SECONDS_BETWEEN_LINES = 60.0
_WIDEST_NAME = 48


class StudyDisplay(LiveDisplay):
    def __init__(self, console: Console | None) -> None:
        super().__init__(console)
        self._metric, self._width, self._runs, self._number = "auc", 0, "", 0
        self._name, self._pass = "", 0

    def prepared(self, description: Mapping[str, Any]) -> None:
        self._clear()
        show_data(self._console, description)
        text.say(self._console)

    def announce(
        self, title: str, metric: str, names: Sequence[str], runs: int | None, notes: Sequence[str]
    ) -> None:
        self._metric, self._runs = metric, f"/{runs}" if runs else ""
        self._width = min(max(map(len, ["recipe", *names])), _WIDEST_NAME)
        text.say(self._console, title, "bold")
        for note in notes:
            text.say(self._console, note)
        self._row("run", "recipe", "seed", "passes", f"valid {metric}", "time", style="bold")

    def cell_started(self, name: str) -> None:
        self._name, self._number, self._shown = name, self._number + 1, time.monotonic()

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        self._pass, self._rows, self._done = number, max(rows, 1), 0

    def rows_trained(self, rows: int) -> None:
        self._done += rows
        if not self._is_due(_SECONDS_BETWEEN_LINES):
            return
        title = f"{self._name}, pass {self._pass}"
        if self._animated:
            self._bar(text.plain(title, "dim"))
        else:
            text.say(self._console, f"  ({title}: {self._done / self._rows:.0%})")

    def cell_finished(self, result: Mapping[str, Any], is_known: bool) -> None:
        self._clear()
        start = f"{self._number}{self._runs}", result["name"], str(result["seed"])
        if result["error"]:
            self._row(*start, suffix=f"failed: {result['error']}", style="red")
            return
        value = text.number((result["valid"] or {}).get(self._metric))
        remarks = [result.get("remark"), "from before" if is_known else None]
        cells = str(len(result["passes"])), value, duration(result["seconds"])
        self._row(*start, *cells, suffix=", ".join(filter(None, remarks)))

    def _row(self, run: str, name: str, *cells: str, suffix: str = "", style: str = "") -> None:
        widths = [4, 6, len(f"valid {self._metric}"), 8]
        numbers = [cell.rjust(width) for cell, width in zip(cells, widths, strict=False)]
        place = [run.rjust(2 * len(self._runs) - 1)] if self._runs else []
        line = "  ".join([*place, name.ljust(self._width), *numbers, suffix])
        text.say(self._console, line.rstrip(), style)
