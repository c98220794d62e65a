"""Publishing a model in its folders, without undoing what another writer has put there."""

from functools import partial
from pathlib import Path
from typing import Any

from reclick.errors import InputError
from reclick.model import folder, format
from reclick.model.banks import BankStore
from reclick.model.state import TrainingState
from reclick.model.storage import Scratch


class Publisher:
    def __init__(self, state: TrainingState, loaded: folder.Version | None) -> None:
        self._synced: dict[Path, tuple[folder.Version, int]] = {}
        """For each folder: its version and the model's period, as of the last load or save."""
        if loaded is not None:
            self._synced[loaded.path.parents[1]] = loaded, state.pipeline.encoder.period

    def publish(
        self, state: TrainingState, summary: dict[str, Any], place: Path, stage: bool
    ) -> None:
        target, period = place.resolve(), state.pipeline.encoder.period
        with folder.locked(place):
            self._check_unchanged_since_loading(target, period)
            write = partial(format.write_version, state, summary)
            version = folder.publish(target, write, summary["settings"]["keep_versions"], stage)
            self._synced[target] = version, period
            _read_banks_from(version, state.banks)

    def _check_unchanged_since_loading(self, target: Path, period_to_save: int) -> None:
        if target not in self._synced:
            return
        (version, period), now = self._synced[target], folder.current_or_none(target)
        if now in (None, version, _parent_if_staged(version)):
            return
        changed = f"{target} has changed since this model was loaded, and saving would undo that."
        if period_to_save > period:
            raise InputError(
                f"{changed} Load it again and repeat the update, or save to another folder."
            )
        if now and format.facts_of(now).get("period", 0) > period:
            raise InputError(
                f"{changed} Save to another folder, or undo the newer update with "
                "`reclick rollback`."
            )


def _parent_if_staged(version: folder.Version) -> folder.Version | None:
    return version.parent() if version in folder.staged(version.path.parents[1]) else None


def _read_banks_from(version: folder.Version, banks: BankStore) -> None:
    """Point the banks at the new version, since older ones and checkpoints get removed."""
    saved = format.bank_files(version, tuple(file is not None for file in banks.files))
    for at, file in enumerate(banks.files):
        is_at_risk = file is not None and (
            file.scratch.parent is not None
            if file.scratch
            else file.path.is_relative_to(version.path.parent)
        )
        if is_at_risk:
            banks.files[at] = saved[at]
    banks.pin_unread()
    banks.scratch = Scratch()
