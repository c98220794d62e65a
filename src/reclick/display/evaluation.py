"""What `evaluate` found, on the terminal."""

from rich.console import Console

from reclick.display.sheets import rivalry, slices_sheet
from reclick.display.tables import show_metrics, show_unseen
from reclick.display.text import say
from reclick.metrics import Metric, Metrics


def show_evaluation(
    console: Console, metrics: Metrics, metric: Metric, name: str, rival: str
) -> None:
    if "difference" in metrics:
        say(console, rivalry(metrics, metric, name, rival), "bold")
    show_metrics(console, {"value": metrics}, metric)
    for slicing in metrics["slices"]:
        say(console)
        slices_sheet(slicing, metric, metrics).show(console)
    if any(metrics["unseen"].values()):
        say(console)
        show_unseen(console, metrics["unseen"])
