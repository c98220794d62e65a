"""Train click-through-rate models that keep improving after the first epoch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reclick.errors import (
    AlreadyTrainedError,
    ExportError,
    HeldBackError,
    InputError,
    ReclickError,
    ReclickWarning,
    TrainingError,
)

if TYPE_CHECKING:
    from reclick.api import Model, inspect, load, promote, rollback, train, versions
    from reclick.serving.export.runtime import load_export
    from reclick.serving.export.writer import export
    from reclick.simulation import simulate
    from reclick.studies import compare, diagnose, report, tune

__all__ = [
    "AlreadyTrainedError",
    "ExportError",
    "HeldBackError",
    "InputError",
    "Model",
    "ReclickError",
    "ReclickWarning",
    "TrainingError",
    "compare",
    "diagnose",
    "export",
    "inspect",
    "load",
    "load_export",
    "promote",
    "report",
    "rollback",
    "simulate",
    "train",
    "tune",
    "versions",
]
_HOMES = {
    "export": "reclick.serving.export.writer",
    "load_export": "reclick.serving.export.runtime",
    "simulate": "reclick.simulation",
    **dict.fromkeys(("compare", "diagnose", "report", "tune"), "reclick.studies"),
}


def __getattr__(name: str) -> Any:
    # PyTorch takes seconds to import, and `reclick --help` should not wait for it.
    if name in __all__:
        return getattr(import_module(_HOMES.get(name, "reclick.api")), name)
    if name in ("mlflow", "sklearn"):
        import_module("reclick.extras").require(name, by=f"reclick.{name}", only=name)
        return import_module(f"reclick.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("reclick")
    raise AttributeError(f"module 'reclick' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
