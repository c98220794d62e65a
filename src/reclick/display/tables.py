"""The data's description and the metrics, as tables."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console

from reclick.display.headline import baseline_warnings, baselines_sheet, catalogue_sheet
from reclick.display.sheets import metrics_sheet, outcomes_sheet
from reclick.display.signals import signal_lines
from reclick.display.text import grid, plain, say, show
from reclick.metrics import Metric, Metrics


def show_data(console: Console, description: Mapping[str, Any]) -> None:
    if description["format"] != "frame":
        say(console, f"Format: {description['format']}")
        say(console)
    table = grid("column", "role", "IDs", "why", numeric=(2,))
    for column in description["columns"]:
        ids = "" if column["ids"] is None else f"{column['ids']:,}"
        cells = map(plain, (column["name"], column["role"], ids, column["reason"]))
        table.add_row(*cells, style="dim" if column["role"] == "ignored" else "")
    show(console, table)
    say(console)
    how = description["split"]
    say(
        console,
        f"{description['kind'].capitalize()}, {'not split' if how == 'none' else f'split {how}'}:",
    )
    for name, part in description["parts"].items():
        what = f"rows, {part['positives'] / part['rows']:.1%} positive"
        what = "events, with sampled negatives" if part["sampled_negatives"] else what
        say(console, f"  {name:<5} {part['rows']:>11,} {what}")
    if lines := signal_lines(description):
        say(console)
    for note in (*lines, *description["notes"]):
        say(console, note)


def show_metrics(console: Console, parts: Mapping[str, Metrics], metric: Metric) -> None:
    """The headline first, and the simple rules right after it. Each part gets a column."""
    part, last = list(parts.items())[-1]
    part = part if len(parts) > 1 else ""
    rules = baselines_sheet(last, metric, part)
    if outcomes := outcomes_sheet(last, metric, part):
        outcomes.show(console)
        say(console)
    first, *rest = filter(None, [catalogue_sheet(parts), metrics_sheet(parts)])
    first.show(console)
    for sheet in filter(None, [rules, *rest]):
        say(console)
        sheet.show(console)


def show_baseline_warnings(console: Console, metrics: Metrics, metric: Metric) -> None:
    for warning in baseline_warnings(metrics, metric):
        say(console, f"Warning: {warning}", "yellow")


def show_unseen(console: Console, shares: Mapping[str, float], where: str = "") -> None:
    worst = sorted((name for name in shares if shares[name]), key=lambda name: -shares[name])
    listed = [
        f"{name} {shares[name]:.1%}" if shares[name] >= 0.001 else f"{name} <0.1%" for name in worst
    ]
    if listed:
        more = f", and {len(listed) - 6} more" if len(listed) > 6 else ""
        say(console, f"Unseen or missing IDs{where}: {', '.join(listed[:6])}{more}.")
