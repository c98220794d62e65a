"""The files of one model version: JSON, Parquet and safetensors. None can hold code."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from safetensors import SafetensorError, safe_open

from reclick.data import Pipeline, StoredPipeline, migrated, write_pipeline
from reclick.errors import InputError
from reclick.forks import check_not_forked
from reclick.losses import LOSSES
from reclick.model.calibration import Calibration
from reclick.model.folder import Version
from reclick.model.settings import ModelSettings
from reclick.model.state import Lineage, TrainingState
from reclick.model.storage import StoredFile, reading, write_tensors
from reclick.networks import NETWORKS
from reclick.ranks import is_launched

FORMAT_VERSION = 3

_NETWORKS = "networks.safetensors"
_TIMINGS = ("seconds", "rows_per_second", "elapsed")


class Manifest(StoredPipeline):
    """The content of model.json."""

    format_version: int
    labels: tuple[str, ...]
    outputs: tuple[str, ...]
    model: ModelSettings
    calibration: Calibration
    fitted_by_loss: dict[str, float]
    fitted_by_other_losses: tuple[dict[str, float], ...] = ()
    networks: int
    banks: tuple[bool, ...]
    """For each bank, whether it has been trained, and so has a file."""
    pairs: tuple[tuple[int, int], ...]
    lineage: Lineage
    summary: dict[str, Any]
    """The last run, and the `settings` that updates start from. Scoring does not read it."""


def write_version(state: TrainingState, summary: dict[str, Any], folder: Path) -> dict[str, str]:
    """The same model gives the same bytes, so nothing here depends on a clock."""
    check_not_forked()
    pipeline, banks = state.pipeline, state.banks.flushed()
    untimed = [{k: v for k, v in each.items() if k not in _TIMINGS} for each in summary["passes"]]
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        **dict(write_pipeline(pipeline, folder, state.held_out)),
        labels=pipeline.schema.labels,
        outputs=state.loss.outputs,
        model=state.settings,
        calibration=state.calibration,
        fitted_by_loss=state.loss.fitted,
        fitted_by_other_losses=tuple(loss.fitted for loss in state.other_losses),
        networks=len(state.networks),
        banks=tuple(file is not None for file in banks),
        pairs=tuple(state.pairs),
        lineage=state.lineage,
        summary=summary | {"passes": untimed},
    )
    write_tensors(state.dense_tensors(), folder / _NETWORKS)
    (folder / "model.json").write_bytes(manifest.model_dump_json(indent=1).encode())
    stored = {_bank_name(at): file for at, file in enumerate(banks) if file is not None}
    for name, file in stored.items():
        if file.scratch is not None and file.scratch.parent is not None:
            file.link_as(folder / name)
        else:
            # A copy, so that damage to one version's file cannot reach another's.
            shutil.copyfile(file.checked(), folder / name)
    return {name: file.checksum for name, file in stored.items()}


def read_version(version: Version, device: torch.device) -> tuple[TrainingState, dict[str, Any]]:
    """Of the banks, only those that score are read."""
    manifest = _read_manifest(version)

    def frame(name: str) -> pl.DataFrame:
        return version.file(name).frame()

    state = TrainingState.blank(manifest.read_pipeline(frame), manifest.model, device)
    state.banks.files = bank_files(version, manifest.banks)
    state.pairs, state.lineage = list(manifest.pairs), manifest.lineage
    state.calibration, state.loss.fitted = manifest.calibration, manifest.fitted_by_loss
    for loss, fitted in zip(state.other_losses, manifest.fitted_by_other_losses, strict=True):
        loss.fitted = fitted
    state.held_out = manifest.read_held_out(frame)
    for _ in range(manifest.networks):
        state.add_network()
    with reading(version.path / _NETWORKS):
        state.load_dense_tensors(version.file(_NETWORKS).tensors())
    # A rank may not have room for a whole bank, and an update reads only its shard.
    if not is_launched():
        state.load_scoring_banks()
    for file in filter(None, state.banks.files):
        with reading(file.path):
            _check_rows(file.path, state.pipeline)
    state.banks.pin_unread()
    return state, manifest.summary


def _check_rows(bank: Path, pipeline: Pipeline) -> None:
    """A table may be short only of the rows that were given out after its bank's period."""
    try:
        with safe_open(bank, "pt") as file:
            period, names = int(file.get_tensor("period")), file.keys()
            shapes = {name: file.get_slice(name).get_shape() for name in names}
    except (OSError, SafetensorError):
        # Scoring may not need this bank, and its checksum reports the damage when it is read.
        return
    vocabularies, needed = pipeline.encoder.vocabularies, dict(pipeline.encoder.sizes)
    for column, vocabulary in vocabularies.items():
        since = vocabulary.frame["since"].to_numpy()
        needed[column] = int(np.flatnonzero((since > 0) & (since <= period)).max(initial=-1)) + 2
    for name, shape in shapes.items():
        if shape and shape[0] < (rows := needed.get(name.split("/", 2)[-1], 0)):
            raise ValueError(f"{name} has {shape[0]} rows of {rows}")


def facts_of(version: Version) -> dict[str, Any]:
    """Its model.json, unchecked, or nothing if that cannot be read."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((version.path / "model.json").read_bytes()))
    return {}


def bank_files(version: Version, trained: tuple[bool, ...]) -> list[StoredFile | None]:
    return [version.file(_bank_name(at)) if has else None for at, has in enumerate(trained)]


def _bank_name(at: int) -> str:
    return f"bank-{at}.safetensors"


def _read_manifest(version: Version) -> Manifest:
    path = version.path / "model.json"
    with reading(path):
        content = json.loads(path.read_text(encoding="utf-8"))
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {content['format_version']}, and this reclick reads up "
                f"to {FORMAT_VERSION}. Upgrade reclick."
            )
        version.file(path.name).checked()
        # A folder may name only what this process has registered. It never causes an import.
        NETWORKS.named(content["model"]["network"]["name"])
        LOSSES.named(content["model"]["loss"]["name"])
        return Manifest.model_validate(migrated(content, content["format_version"]))
