"""What --mlflow does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from reclick import extras
from reclick.api import Model
from reclick.display.text import say
from reclick.ranks import is_quiet


@contextmanager
def tracked(is_wanted: bool, screen: Console) -> Iterator[Callable[[Model], None]]:
    """The run starts first, so a store that is away fails before any training is spent."""
    if not is_wanted or is_quiet():
        yield lambda _: None
        return
    extras.require("mlflow", by="--mlflow")
    from reclick import mlflow

    with mlflow.run():
        yield lambda model: say(screen, f"Logged to MLflow as {mlflow.log(model)}.")
