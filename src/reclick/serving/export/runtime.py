"""Scoring with an export: the very encoding of training, then ONNX Runtime. No PyTorch here."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import extras
from reclick.data import Batch, Notices, Samples, Source, blocks_to_score, column_of, refreshed
from reclick.errors import InputError, ReclickWarning
from reclick.serving.export.manifest import GRAPH, GraphInput, read_manifest

_ERRORS_ONLY = 3
_BATCH = 512


class ExportedModel:
    """An export that is ready to score. Get one from `load_export`."""

    def __init__(self, folder: Path, threads: int | None, providers: Sequence[str]) -> None:
        extras.require("onnx", by="Scoring with an export", only="onnxruntime")
        import onnxruntime

        if missing := set(providers) - set(onnxruntime.get_available_providers()):
            raise InputError(
                f"This ONNX Runtime has no {min(missing)}. Install a build that does, or choose "
                f"from {', '.join(onnxruntime.get_available_providers())}."
            )
        self.manifest = read_manifest(folder)
        self.pipeline = self.manifest.pipeline.read_pipeline(lambda name: _frame(folder / name))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = _ERRORS_ONLY
        self._session = onnxruntime.InferenceSession(folder / GRAPH, options, list(providers))

    def __repr__(self) -> str:
        manifest = self.manifest
        return f"<reclick export: {manifest.network}, with {manifest.tables} tables>"

    def predict(
        self, data: Source, *, events: Source | None = None, join: Source | None = None,
        outcome: str | None = None,
    ) -> NDArray[np.float64]:  # fmt: skip
        """One score for each row of `data`, in order, as `Model.predict` gives it."""
        notices = Notices()
        pipeline = refreshed(self.pipeline, events, join, notices)
        blocks = blocks_to_score(pipeline, data, (), notices)
        scores = [self.scores(pipeline.held_out_samples(r), outcome=outcome) for r, _ in blocks]
        for message in notices.warnings + notices.notes:
            warnings.warn(message, ReclickWarning, stacklevel=2)
        return np.concatenate(scores)

    def scores(
        self, samples: Samples, batch_size: int = _BATCH, outcome: str | None = None
    ) -> NDArray[np.float64]:
        name = column_of(outcome, self.pipeline.schema.outcome_names)
        scores = [
            self._session.run([name], {i.name: fed(i, batch) for i in self.manifest.inputs})[0]
            for batch in samples.in_order(batch_size)
        ]
        return np.concatenate([np.empty(0), *scores])


def load_export(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    providers: Sequence[str] = ("CPUExecutionProvider",),
) -> ExportedModel:
    """Open the folder that `export` wrote. `threads` and `providers` are ONNX Runtime's."""
    return ExportedModel(Path(path).expanduser(), threads, providers)


def fed(wanted: GraphInput, batch: Batch) -> NDArray[Any]:
    """What the graph takes from `batch` as one of its inputs."""
    if wanted.column is None:
        return batch.dense
    if wanted.kind == "ages":
        return batch.ages[wanted.column]()
    values, offsets, _ = batch.ids[wanted.column]
    return values.astype(np.int64) if offsets is None or wanted.kind == "ids" else np.diff(offsets)


def _frame(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:
        return pl.read_parquet(file)
