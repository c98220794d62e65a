"""What `train` and `update` share: their settings, checkpoints, warnings and summary."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from reclick.api.evidence import digests
from reclick.data import TEST, VALID, Pipeline
from reclick.errors import InputError, ReclickWarning
from reclick.metrics import Metrics
from reclick.model.folder import locked
from reclick.ranks import current, is_quiet, together
from reclick.settings import Settings, flat, read_config
from reclick.training.checkpoints import Checkpoints
from reclick.training.explaining import choice
from reclick.training.jobs import Job
from reclick.training.monitoring import drop_warnings
from reclick.training.progress import Audience, Progress
from reclick.training.run import Outcome

StrPath = str | os.PathLike[str]


def layers(
    config: StrPath | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    given = {name: value for name, value in options.items() if value is not None}
    return [{} if config is None else read_config(config), settings or {}, given]


@contextmanager
def writing_to(folder: Path | None) -> Iterator[None]:
    """Join the other ranks, if torchrun has started any. Rank 0 holds the folder's lock for all."""
    with together() as ranks, ExitStack() as held:
        if folder is not None:
            ranks.by_first(lambda: held.enter_context(locked(folder)))
        yield


@contextmanager
def checkpoint_folder(path: StrPath | None, resume: bool) -> Iterator[Path | None]:
    if resume and path is None:
        raise InputError("resume=True needs checkpoints=FOLDER, as the run to resume had it.")
    with writing_to(folder := None if path is None else Path(path).expanduser()):
        yield folder


def check_engine(settings: Settings, is_update: bool = False) -> None:
    if current().is_job:
        from reclick.training.sharding import check_settings

        check_settings(flat(settings.model_dump(mode="json")), is_update)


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
    run.progress = Audience(() if current().rank else watchers)
    earlier = [period["metrics"] for period in parts.lineage.periods] or [baseline] * bool(baseline)
    outcome = _finish(job, settings, folder, resume)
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
        "ranks": current().count,
    }


def _finish(job: Job, settings: Settings, folder: Path | None, resume: bool) -> Outcome:
    run, ranks = job.run, current()
    chosen = flat(settings.model_dump(mode="json", exclude={"checkpoint_seconds"}))
    if folder is not None:
        run.checkpoints = Checkpoints(folder, job.inputs | chosen, settings.checkpoint_seconds)
        run.parts.shelf.scratch = run.checkpoints.scratch
    with ExitStack() as stack:
        if ranks.is_job:
            from reclick.training.sharding import spread

            check_engine(settings, job.is_update)
            stack.enter_context(spread(run.parts, job.inputs | chosen | {"resume": resume}, ranks))
        if resume:
            run.resume()
        return job.finish()


def warn(messages: Iterable[str], stacklevel: int = 3) -> None:
    for message in () if is_quiet() else messages:
        warnings.warn(message, ReclickWarning, stacklevel=stacklevel)
