"""What `train` and `update` share: their settings, checkpoints, warnings and summary."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reclick.api.evidence import digests
from reclick.data.pipeline import Pipeline
from reclick.data.split import TEST, VALID
from reclick.errors import InputError, ReclickWarning
from reclick.metrics import Metrics
from reclick.model.folder import locked
from reclick.settings import Settings, flat, read_config
from reclick.training.checkpoints import Checkpoints
from reclick.training.explaining import choice
from reclick.training.jobs import Job
from reclick.training.monitoring import drop_warnings
from reclick.training.progress import Audience, Progress

StrPath = str | os.PathLike[str]


def layers(
    config: StrPath | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    given = {name: value for name, value in options.items() if value is not None}
    return [{} if config is None else read_config(config), settings or {}, given]


@contextmanager
def checkpoint_folder(path: StrPath | None, resume: bool) -> Iterator[Path | None]:
    if path is not None:
        with locked(folder := Path(path).expanduser()):
            yield folder
    elif resume:
        raise InputError("resume=True needs checkpoints=FOLDER, as the run to resume had it.")
    else:
        yield None


def run_job(
    job: Job,
    settings: Settings,
    watchers: Sequence[Progress],
    folder: Path | None,
    resume: bool,
    baseline: Metrics | None = None,
) -> dict[str, Any]:
    """Run `job`, and give its summary. A first new period is compared with `baseline`."""
    run, parts = job.run, job.run.parts
    run.progress = Audience(watchers)
    if folder is not None:
        chosen = flat(settings.model_dump(mode="json", exclude={"checkpoint_seconds"}))
        run.checkpoints = Checkpoints(folder, job.inputs | chosen, settings.checkpoint_seconds)
        parts.shelf.scratch = run.checkpoints.scratch
    if resume:
        run.resume()
    earlier = [period["metrics"] for period in parts.lineage.periods] or [baseline] * bool(baseline)
    outcome = job.finish()
    drops = []
    for period in outcome.periods:
        drops += drop_warnings(period, earlier)
        earlier.append(period["metrics"])
    warn(drops, stacklevel=4)

    def encoded_by(part: int) -> Pipeline:
        """A refit has new vocabularies, which the validation rows were not measured with."""
        return job.before if run.refit and part == VALID else parts.pipeline

    def metrics_of(part: int) -> Metrics | None:
        if part not in outcome.held_out or part not in job.rows:
            return None
        unseen = encoded_by(part).unseen_shares(job.rows[part])
        return outcome.held_out[part].metrics | {"unseen": unseen}

    held_out = {
        name: (found.samples, parts.calibration(found.raw))
        for name, part in (("valid", VALID), ("test", TEST))
        if (found := outcome.held_out.get(part)) is not None
    }
    run.progress.held_out_scored(parts, held_out)
    valid = metrics_of(VALID)
    if valid is None and job.is_update:
        valid = outcome.periods[-1]["metrics"]
    return {
        "passes": [result.model_dump() for result in outcome.passes],
        "kept_pass": outcome.kept.number,
        "members": outcome.members,
        "valid": valid,
        "test": metrics_of(TEST),
        **({} if job.is_update else {"choice": choice(outcome, run.results)}),
        "evidence": digests(encoded_by(TEST if "test" in held_out else VALID), held_out),
        "periods": outcome.periods,
        "drops": drops,
        "score_kind": parts.calibration.meaning,
        "score_note": parts.calibration.note,
        "loss": parts.loss.title,
    }


def warn(messages: Iterable[str], stacklevel: int = 3) -> None:
    for message in messages:
        warnings.warn(message, ReclickWarning, stacklevel=stacklevel)
