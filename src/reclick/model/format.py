"""The files of one model version: JSON, Parquet and safetensors. None can hold code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import safetensors.torch
import torch
from torch import Tensor

from reclick.config import Config
from reclick.data.encoder import Encoder, Transforms, Vocabulary
from reclick.data.history import EventLog
from reclick.data.pipeline import DataSettings, Pipeline
from reclick.data.schema import Entity, Schema
from reclick.errors import InputError, first_line
from reclick.losses import LOSSES
from reclick.model.calibration import Calibration
from reclick.model.parts import Parts
from reclick.model.settings import ModelSettings
from reclick.networks import NETWORKS

FORMAT_VERSION = 1

_LIBRARY_ERRORS = (pl.exceptions.PolarsError, safetensors.SafetensorError)


class Manifest(Config):
    """The content of model.json. No file is named after a column, since a name may be any text."""

    format_version: int
    columns: Schema
    labels: tuple[str, ...]
    outputs: tuple[str, ...]
    data: DataSettings
    model: ModelSettings
    transforms: Transforms
    calibration: Calibration
    fitted_by_loss: dict[str, float]
    vocabularies: tuple[str, ...]
    """The column that owns each vocabulary-N.parquet."""
    tables: tuple[Entity, ...]
    has_events: bool
    networks: int
    banks: int
    pairs: tuple[tuple[int, int], ...]
    training: dict[str, Any]
    """How the model was trained, and how well it did. Scoring does not read it."""


def write_version(parts: Parts, training: dict[str, Any], folder: Path) -> None:
    pipeline = parts.pipeline
    carry = pipeline.settings.carry
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        columns=pipeline.schema,
        labels=pipeline.schema.labels,
        outputs=parts.loss.outputs,
        data=pipeline.settings,
        model=parts.settings,
        transforms=pipeline.encoder.transforms,
        calibration=parts.calibration,
        fitted_by_loss=parts.loss.fitted,
        vocabularies=tuple(pipeline.encoder.vocabularies),
        tables=tuple(pipeline.tables) if carry else (),
        has_events=carry and pipeline.log is not None,
        networks=len(parts.networks),
        banks=len(parts.banks),
        pairs=tuple(parts.pairs),
        training=training,
    )
    frames = {entity + "s": pipeline.tables[entity] for entity in manifest.tables}
    for at, vocabulary in enumerate(pipeline.encoder.vocabularies.values()):
        frames[f"vocabulary-{at}"] = vocabulary.frame
    if manifest.has_events and pipeline.log:
        frames["events"] = pipeline.log.frame
    try:
        for name, frame in frames.items():
            frame.write_parquet(folder / f"{name}.parquet")
        for at, network in enumerate(parts.networks):
            _write_tensors(network.state_dict(), folder / f"network-{at}.safetensors")
        for at, bank in enumerate(parts.banks):
            _write_tensors(bank.state_dict(), folder / f"bank-{at}.safetensors")
    except _LIBRARY_ERRORS as error:
        raise OSError(first_line(error)) from error
    (folder / "model.json").write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def read_version(folder: Path, device: torch.device) -> tuple[Parts, dict[str, Any]]:
    manifest = _read_manifest(folder / "model.json")

    def frame(name: str) -> pl.DataFrame:
        with _reading(folder / f"{name}.parquet") as path, path.open("rb") as file:
            return pl.read_parquet(file)

    vocabularies = {
        name: Vocabulary(frame(f"vocabulary-{at}")) for at, name in enumerate(manifest.vocabularies)
    }
    pipeline = Pipeline(
        manifest.columns,
        manifest.data,
        Encoder(vocabularies, manifest.transforms),
        tables={entity: frame(entity + "s") for entity in manifest.tables},
        log=EventLog(frame("events")) if manifest.has_events else None,
    )
    parts = Parts(pipeline, manifest.model, device, pairs=list(manifest.pairs))
    parts.calibration, parts.loss.fitted = manifest.calibration, manifest.fitted_by_loss
    with torch.random.fork_rng(devices=[]):
        for at in range(manifest.networks):
            with _reading(folder / f"network-{at}.safetensors") as path:
                parts.add_network().load_state_dict(safetensors.torch.load_file(path))
    for at in range(manifest.banks):
        with _reading(folder / f"bank-{at}.safetensors") as path:
            parts.add_bank().load_state_dict(safetensors.torch.load_file(path))
    return parts, manifest.training


def _write_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    safetensors.torch.save_file({name: t.cpu().contiguous() for name, t in tensors.items()}, path)
    # safetensors makes its files private, and a model is often served by another account.
    path.chmod(path.parent.stat().st_mode & 0o666)


def _read_manifest(file: Path) -> Manifest:
    with _reading(file):
        content = json.loads(file.read_text(encoding="utf-8"))
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {content['format_version']}, and this reclick reads up "
                f"to {FORMAT_VERSION}. Upgrade reclick."
            )
        NETWORKS.named(content["model"]["network"]["name"])
        LOSSES.named(content["model"]["loss"]["name"])
        return Manifest.model_validate(content)


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, *_LIBRARY_ERRORS) as error:
        raise InputError(
            f"{path} is missing or damaged ({first_line(error)}). Restore the model from a copy."
        ) from error
