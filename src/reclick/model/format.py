"""The files of one model version: JSON, Parquet and safetensors. None can hold code."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
import torch
from pydantic import PositiveInt

from reclick.config import Config
from reclick.data.coded_rows import CodedRows
from reclick.data.encoder import Encoder, Transforms
from reclick.data.events import EventLog
from reclick.data.pipeline import DataSettings, Pipeline
from reclick.data.schema import Entity, Schema
from reclick.data.vocabulary import Vocabulary
from reclick.errors import InputError
from reclick.losses import LOSSES
from reclick.model.calibration import Calibration
from reclick.model.folder import Version
from reclick.model.parts import Lineage, Parts
from reclick.model.settings import ModelSettings
from reclick.model.storage import StoredFile, reading, write_tensors
from reclick.networks import NETWORKS

FORMAT_VERSION = 1
VALUES_A_FILE = 1 << 24

_NETWORKS = "networks.safetensors"
_TIMINGS = ("seconds", "rows_per_second", "elapsed")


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
    period: int
    vocabularies: tuple[str, ...]
    """The column that owns each vocabulary-N.parquet."""
    tables: tuple[Entity, ...]
    has_events: bool
    has_held_out: bool
    pieces: dict[str, PositiveInt] = {}  # noqa: RUF012
    """Into how many files the events and the held-out rows are cut, if more than one."""
    networks: int
    banks: tuple[bool, ...]
    """For each bank, whether it has been trained, and so has a file."""
    pairs: tuple[tuple[int, int], ...]
    lineage: Lineage
    summary: dict[str, Any]
    """The last run, and the `settings` that updates start from. Scoring does not read it."""


def write_version(parts: Parts, summary: dict[str, Any], folder: Path) -> dict[str, str]:
    """The same model gives the same bytes, so nothing here depends on a clock."""
    pipeline, banks = parts.pipeline, parts.shelf.flushed()
    carry = pipeline.settings.carry
    untimed = [{k: v for k, v in each.items() if k not in _TIMINGS} for each in summary["passes"]]
    long = {"events": pipeline.log, "held-out": parts.held_out}
    pieces = {
        name: _write_pieces(rows.stored(VALUES_A_FILE), folder, name)
        for name, rows in long.items()
        if carry and rows is not None
    }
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
        period=pipeline.encoder.period,
        vocabularies=tuple(pipeline.encoder.vocabularies),
        tables=tuple(pipeline.tables) if carry else (),
        has_events="events" in pieces,
        has_held_out="held-out" in pieces,
        pieces={name: count for name, count in pieces.items() if count > 1},
        networks=len(parts.networks),
        banks=tuple(file is not None for file in banks),
        pairs=tuple(parts.pairs),
        lineage=parts.lineage,
        summary=summary | {"passes": untimed},
    )
    frames = {entity + "s": pipeline.tables[entity] for entity in manifest.tables}
    for at, vocabulary in enumerate(pipeline.encoder.vocabularies.values()):
        frames[f"vocabulary-{at}"] = vocabulary.stored
    for name, frame in frames.items():
        frame.rechunk().write_parquet(folder / f"{name}.parquet")
    write_tensors(parts.dense_tensors(), folder / _NETWORKS)
    (folder / "model.json").write_bytes(manifest.model_dump_json(indent=1).encode())
    stored = {_bank_name(at): file for at, file in enumerate(banks) if file is not None}
    for name, file in stored.items():
        if file.scratch is not None and file.scratch.parent is not None:
            file.link_as(folder / name)
        else:
            # A copy, so that damage to one version's file cannot reach another's.
            shutil.copyfile(file.checked(), folder / name)
    return {name: file.checksum for name, file in stored.items()}


def read_version(version: Version, device: torch.device) -> tuple[Parts, dict[str, Any]]:
    """Of the banks, only those that score are read."""
    manifest = _read_manifest(version)

    def pieces(name: str) -> Iterator[pl.DataFrame]:
        for at in range(manifest.pieces.get(name, 1)):
            yield version.file(_piece_name(name, at)).frame()

    vocabularies = {
        name: Vocabulary.from_stored(version.file(f"vocabulary-{at}.parquet").frame())
        for at, name in enumerate(manifest.vocabularies)
    }
    pipeline = Pipeline(
        manifest.columns,
        manifest.data,
        Encoder(vocabularies, manifest.transforms, manifest.period),
        tables={entity: version.file(f"{entity}s.parquet").frame() for entity in manifest.tables},
        log=EventLog.from_stored(pieces("events")) if manifest.has_events else None,
    )
    parts = Parts.blank(pipeline, manifest.model, device)
    parts.shelf.files = bank_files(version, manifest.banks)
    parts.pairs, parts.lineage = list(manifest.pairs), manifest.lineage
    parts.calibration, parts.loss.fitted = manifest.calibration, manifest.fitted_by_loss
    if manifest.has_held_out:
        parts.held_out = CodedRows.from_stored(pieces("held-out"), manifest.columns)
    for _ in range(manifest.networks):
        parts.add_network()
    with reading(version.path / _NETWORKS):
        parts.load_dense_tensors(version.file(_NETWORKS).tensors())
    for _, bank in parts.pairs:
        parts.bank(bank)
    return parts, manifest.summary


def bank_files(version: Version, trained: tuple[bool, ...]) -> list[StoredFile | None]:
    return [version.file(_bank_name(at)) if has else None for at, has in enumerate(trained)]


def _write_pieces(frames: Iterable[pl.DataFrame], folder: Path, name: str) -> int:
    for at, frame in enumerate(frames):
        frame.rechunk().write_parquet(folder / _piece_name(name, at))
    return at + 1


def _piece_name(name: str, at: int) -> str:
    return f"{name}-{at}.parquet" if at else f"{name}.parquet"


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
        # Only names that this process has registered: nothing is imported on a folder's say-so.
        NETWORKS.named(content["model"]["network"]["name"])
        LOSSES.named(content["model"]["loss"]["name"])
        return Manifest.model_validate(content)
