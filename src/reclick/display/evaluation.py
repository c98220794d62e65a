"""What `evaluate` found, on the terminal."""

from rich.console import Console

from reclick.display.sheets import metrics_sheet, rivalry, slices_sheet
from reclick.display.tables import show_unseen
from reclick.display.text import say
from reclick.metrics import Metrics


def show_evaluation(console: Console, metrics: Metrics, metric: str, name: str, rival: str) -> None:
    if "difference" in metrics:
        say(console, rivalry(metrics, metric, name, rival), "bold")
    metrics_sheet({"value": metrics}).show(console)
    for slicing in metrics["slices"]:
        say(console)
        slices_sheet(slicing, metric, real=metrics["mae"] is not None).show(console)
    if any(metrics["unseen"].values()):
        say(console)
        show_unseen(console, metrics["unseen"])
