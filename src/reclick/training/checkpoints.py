"""Checkpoints, from which a run goes on to the same bytes as a run that was never stopped."""

import shutil
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reclick.arrays import Indices
from reclick.config import Config
from reclick.data import TEST, TRAIN, VALID, Pipeline, Rows, fingerprint, row_hashes
from reclick.errors import InputError, Interrupted, ReclickError
from reclick.evaluation.periods import PeriodResult
from reclick.model import folder
from reclick.model.calibration import Calibration
from reclick.model.state import Snapshot, TrainingState
from reclick.model.storage import Scratch, Shards, StoredFile, reading, write_tensors
from reclick.ranks import current
from reclick.training.results import PassResult
from reclick.training.selection import Selection

_BASE_MODEL = "model to update"
_FOLDER = ".checkpoint"
_CATCH_UP = "catch-up"
_SCORES = "scores.safetensors"
_FINALISTS = "finalists"
_MAY_CHANGE = ("device",)
"""A stopped run may go on with another GPU, or with none."""


class Position(Config):
    """How far a pass has come."""

    step: int = 0
    rows: int = 0
    loss: float = 0.0
    """The sum over those rows."""
    seconds: float = 0.0
    fresh: bool = False
    elapsed: float = 0.0
    """The seconds of the whole run."""


@dataclass
class RunRecord:
    """All that a checkpoint holds beside the current weights."""

    results: list[PassResult] = field(default_factory=list)
    periods: list[PeriodResult] = field(default_factory=list)
    position: Position = field(default_factory=Position)
    selection: Selection = field(default_factory=Selection)
    finalists: Indices | None = None
    """The places in the validation shortlists that all passes are measured on, once chosen."""


class _StoredSnapshot(Config):
    banks: list[int]
    """How many files each has: none if it is untrained, and many if it is sharded."""
    pairs: list[tuple[int, int]]
    calibration: Calibration


class _StoredState(Config):
    identity: dict[str, Any]
    results: list[PassResult]
    periods: list[PeriodResult]
    position: Position
    members: list[int]
    snapshots: dict[str, _StoredSnapshot]


class Checkpoints:
    """Kept in a hidden folder of the model folder, whose lock the caller holds.

    A catch-up has its own, so that the model before it stays there to be measured again.
    Under torchrun all ranks call every method. Each writes its shards, and rank 0 the rest.
    """

    def __init__(
        self, model_folder: Path, identity: Mapping[str, Any], seconds: float, is_catch_up: bool
    ) -> None:
        self._folder = model_folder / _FOLDER / (_CATCH_UP if is_catch_up else "")
        self._identity = dict(identity)
        self._seconds, self._saved_at = seconds, time.monotonic()
        self._signal: int | None = None
        self._ranks = current()
        self.scratch = Scratch(model_folder)
        self._networks: dict[str, StoredFile] = {}
        """Those of the passes that are kept. They never change, so each is written once."""

    def is_due(self) -> bool:
        is_late = time.monotonic() - self._saved_at >= self._seconds
        return bool(self._ranks.most(is_late or self._signal is not None))

    def save(self, record: RunRecord, state: TrainingState) -> None:
        """Write a checkpoint, and stop the run if a signal asked for that."""
        write = partial(self._write, record, state.snapshot())
        self._ranks.by_first(partial(folder.publish, self._folder, write, keep=1))
        self._saved_at = time.monotonic()
        self.stop_if_asked()

    def restore(self, state: TrainingState) -> RunRecord | None:
        """Give `state` the weights of the last checkpoint, if there is one."""
        if not self._ranks.by_first((self._folder / "CURRENT").exists):
            return None
        try:
            version = folder.current_version(self._folder)
            with reading(version.path):
                stored = _StoredState.model_validate_json(
                    version.file("state.json").checked().read_bytes()
                )
            snapshots = {
                name: self._read(version, name, each) for name, each in stored.snapshots.items()
            }
            scores = {n: t.numpy().copy() for n, t in version.file(_SCORES).tensors().items()}
        except InputError as error:
            raise InputError(
                f"The checkpoint in {self._folder} is damaged. Drop --resume to start afresh."
            ) from error
        if stored.identity.get(_BASE_MODEL) != self._identity.get(_BASE_MODEL):
            # The model has moved on since, as when a run was killed just after it had saved.
            return None
        self._check_identity(stored.identity)
        state.restore(snapshots.pop("now"))
        finalists = scores.pop(_FINALISTS, None)
        selection = Selection(
            stored.members,
            {int(n): each for n, each in snapshots.items()},
            {int(n): each for n, each in scores.items()},
        )
        return RunRecord(stored.results, stored.periods, stored.position, selection, finalists)

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """SIGINT or SIGTERM stops the run after its step, with a checkpoint; a second, at once."""

        def note(number: int, _: object) -> None:
            if self._signal is not None:
                raise KeyboardInterrupt
            self._signal = number

        on_main = threading.current_thread() is threading.main_thread()
        before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if on_main}
        try:
            yield
        except RuntimeError as error:
            if self._ranks.is_job and not isinstance(error, ReclickError):
                # A rank is gone, and torchrun's SIGTERM would end this one before it has said so.
                before.pop(signal.SIGTERM, None)
            raise
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
        self.stop_if_asked()

    def stop_if_asked(self) -> None:
        if number := self._ranks.most(self._signal or 0):
            raise Interrupted(number)

    def _write(self, record: RunRecord, now: Snapshot, draft: Path) -> dict[str, str]:
        # Any catch-up that lies here went on from an older checkpoint.
        shutil.rmtree(self._folder / _CATCH_UP, ignore_errors=True)
        snapshots = {"now": now} | {str(n): each for n, each in record.selection.snapshots.items()}
        scores = {str(n): torch.from_numpy(each) for n, each in record.selection.scores.items()}
        if record.finalists is not None:
            scores[_FINALISTS] = torch.from_numpy(record.finalists)
        write_tensors(scores, draft / _SCORES)
        write_tensors(now.tensors, draft / "now.safetensors")
        self._networks = {
            str(n): self._networks.get(str(n)) or self.scratch.write(each.tensors)
            for n, each in record.selection.snapshots.items()
        }
        files = {f"{name}.safetensors": file for name, file in self._networks.items()}
        described = {}
        for name, snapshot in snapshots.items():
            banks = [() if bank is None else bank.files for bank in snapshot.banks]
            for at, shards in enumerate(banks):
                files |= {_bank_name(name, at, shard): file for shard, file in enumerate(shards)}
            described[name] = _StoredSnapshot(
                banks=list(map(len, banks)), pairs=snapshot.pairs, calibration=snapshot.calibration
            )
        stored = _StoredState(
            identity=self._identity,
            results=record.results,
            periods=record.periods,
            position=record.position,
            members=record.selection.members,
            snapshots=described,
        )
        (draft / "state.json").write_bytes(stored.model_dump_json().encode())
        for name, file in files.items():
            file.link_as(draft / name)
        return {name: file.checksum for name, file in files.items()}

    def _read(self, version: folder.Version, name: str, stored: _StoredSnapshot) -> Snapshot:
        banks = [
            self._adopt([version.file(_bank_name(name, at, shard)) for shard in range(count)])
            for at, count in enumerate(stored.banks)
        ]
        tensors = {
            key: t.clone() for key, t in version.file(f"{name}.safetensors").tensors().items()
        }
        return Snapshot(tensors, banks, stored.pairs, stored.calibration)

    def _adopt(self, files: list[StoredFile]) -> StoredFile | None:
        """The bank in `files`, under names that outlive this checkpoint."""
        ranks = self._ranks
        if not ranks.is_job and files[1:]:
            from reclick.model.shards import merged

            return merged(Shards(files), self.scratch)
        ranks.each(lambda: [file.checked() for file in files[ranks.rank :: ranks.count]])
        own = ranks.by_first(lambda: list(map(self.scratch.link, files)))
        return Shards(own) if own[1:] else next(iter(own), None)

    def _check_identity(self, stored: Mapping[str, Any]) -> None:
        changes = [
            f"the {key} changed"
            if " " in key
            else f"{key} was {stored.get(key)!r} and is now {self._identity.get(key)!r}"
            for key in {**stored, **self._identity}
            if stored.get(key) != self._identity.get(key) and key not in _MAY_CHANGE
        ]
        if changes:
            raise InputError(
                f"The checkpoint in {self._folder.parent} is of another run: "
                f"{'; '.join(changes[:4])}. "
                "Run the same command as before, or drop --resume to start afresh."
            )


def fingerprints(
    state: TrainingState, pipeline: Pipeline, rows: Mapping[int, Rows]
) -> dict[str, Any]:
    """The fingerprints of all that a run's result depends on, but for the settings."""
    names = {TRAIN: "training data", VALID: "validation data", TEST: "test data"}
    found = {names[part]: each.fingerprint for part, each in rows.items()}
    for entity, table in pipeline.tables.items():
        found[f"{entity} table"] = fingerprint([row_hashes(table.frame)])
    if state.is_trained:
        weights = state.dense_tensors().values()
        flat = np.concatenate([tensor.cpu().double().numpy().ravel() for tensor in weights])
        found[_BASE_MODEL] = fingerprint([flat.view(np.uint64)])
        if log := pipeline.log:
            found["event log"] = fingerprint(map(row_hashes, log.stored()))
    return found


def _bank_name(snapshot: str, bank: int, shard: int) -> str:
    return f"{snapshot}-bank-{bank}-{shard}.safetensors"


def clear_checkpoints(model_folder: Path) -> None:
    """Remove the checkpoints of a model that has been saved, and what killed runs have left."""
    (model_folder / _FOLDER / "CURRENT").unlink(missing_ok=True)
    shutil.rmtree(model_folder / _FOLDER, ignore_errors=True)
    Scratch.sweep(model_folder)
    for path in model_folder.glob(".CURRENT.*"):
        path.unlink(missing_ok=True)
