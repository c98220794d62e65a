"""What --mlflow does."""

from collections.abc import Callable

from rich.console import Console

from reclick import extras
from reclick.api import Model
from reclick.display.text import say
from reclick.ranks import is_quiet


def tracker(is_wanted: bool, screen: Console) -> Callable[[Model], None]:
    """A store that is away fails now, before any training is spent."""
    if not is_wanted or is_quiet():
        return lambda _: None
    extras.require("mlflow", by="--mlflow")
    from reclick import mlflow

    mlflow.check_store()
    return lambda model: say(screen, f"Logged to MLflow as {mlflow.log(model)}.")
