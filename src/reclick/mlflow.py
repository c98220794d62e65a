"""Logging a run and its model to MLflow. It needs the extra `mlflow`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time
from typing import Any

import mlflow
import numpy as np
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException
from numpy.typing import NDArray

from reclick.api import Model, load
from reclick.display.figures import as_text
from reclick.errors import InputError, first_line
from reclick.metrics import CATALOGUE_METRICS, METRICS
from reclick.settings import flat
from reclick.studies import report

__all__ = ["log"]


@contextmanager
def _explained(fix: str = "Check MLFLOW_TRACKING_URI.") -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise InputError(f"MLflow has failed ({first_line(error)}). {fix}") from error


def check_store() -> None:
    with _explained():
        mlflow.MlflowClient().search_experiments(max_results=1)


@contextmanager
def _run() -> Iterator[str]:
    """The ID of the active run, or of a new one that ends with the block."""
    if active := mlflow.active_run():
        with _explained("Log each model in a run of its own."):
            yield active.info.run_id
    else:
        with _explained(), mlflow.start_run() as own:
            yield own.info.run_id


def log(model: Model) -> str:
    """Log the settings, passes, metrics and report, and the model. Gives the model's URI."""
    summary, now = model.summary, round(time() * 1000)
    figures = [
        (name, value, each["number"])
        for each in summary["passes"]
        for name, value in (("pass/train_loss", each["train_loss"]), *_of("pass", each["valid"]))
    ]
    figures += [(*each, 0) for part in ("valid", "test") for each in _of(part, summary[part])]
    settings = flat(summary["settings"])
    with _run() as run_id, TemporaryDirectory() as place:
        mlflow.log_params({_key(name): as_text(value) for name, value in settings.items()})
        metrics = [Metric(_key(name), value, now, step) for name, value, step in figures]
        mlflow.MlflowClient().log_batch(run_id, metrics)
        mlflow.log_artifact(str(report(model, out=Path(place, "report.html"))))
        model.save(folder := Path(place, "model"))
        needs = "[text]" if settings.get("text.model") else ""
        logged = mlflow.pyfunc.log_model(
            name="model",
            loader_module=__name__,
            data_path=str(folder),
            pip_requirements=[f"reclick{needs}=={version('reclick')}"],
        )
    return str(logged.model_uri)


def _of(prefix: str, metrics: Mapping[str, Any] | None) -> Iterator[tuple[str, float]]:
    for name in (*CATALOGUE_METRICS, *METRICS):
        if (value := (metrics or {}).get(name)) is not None:
            yield f"{prefix}/{name}", value
    for outcome, own in (metrics or {}).get("outcomes", {}).items():
        yield from _of(f"{prefix}/{outcome.replace('/', '_').replace('.', '_')}", own)


def _key(name: str) -> str:
    """MLflow takes few characters in a name."""
    return re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))


class _Scoring:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, rows: Any) -> NDArray[np.float64]:
        return self._model.predict(rows)

    def get_raw_model(self) -> Model:
        return self._model


def _load_pyfunc(path: str) -> _Scoring:
    """MLflow calls this by its name. Nothing is pickled."""
    return _Scoring(load(path))
