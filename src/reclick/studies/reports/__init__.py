"""One self-contained HTML file on a model or a study. The chart library is imported on demand."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reclick import extras
from reclick.api import Model, load
from reclick.data import Scores, Source, rereadable
from reclick.errors import InputError, first_line
from reclick.settings import StrPath
from reclick.studies import folder


def report(
    source: Model | Mapping[str, Any] | StrPath,
    data: Source | None = None,
    *,
    out: StrPath | None = None,
    against: Model | Scores | None = None,
    by: str | Sequence[str] = (),
    events: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "cpu",
) -> Path:
    """Write a report on a model, a study's result, or the folder of either. Gives its path.

    `out` is by default report.html in that folder, or in the working one. A model is shown on the
    rows that its training held out, or on `data`, with the arguments of `Model.evaluate`.
    """
    extras.require("report")
    from reclick.display.pages.model_page import model_page
    from reclick.studies.reports.study_pages import study_page

    home = None if isinstance(source, Model | Mapping) else Path(source).expanduser()
    target = Path(out).expanduser() if out is not None else (home or Path()) / folder.REPORT
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is an HTML file. Give --out a name like {target.name}.html.")
    subject = source if isinstance(source, Model | Mapping) else _opened(Path(source), device)
    if data is None and (by or settings or any(e is not None for e in (against, events, join))):
        raise InputError(
            "--against, --by, --events, --join, --format and --set need rows. Give DATA too."
        )
    if isinstance(subject, Mapping):
        if data is not None:
            raise InputError("A study keeps no model, so it cannot score rows. Drop DATA.")
        page = study_page(subject, home.resolve().name if home else "")
    else:
        measured = None
        if data is not None:
            data = rereadable(data)
            events, join = (each if each is None else rereadable(each) for each in (events, join))
            measured = subject.evaluate(
                data, against=against, by=by, events=events, join=join, settings=settings
            )
            measured["explained"] = subject.explain(
                data, events=events, join=join, settings=settings
            )
        rival = "the other model" if isinstance(against, Model) else "the other system"
        rival = Path(against).name if isinstance(against, str | os.PathLike) else rival
        page = model_page(subject, home.resolve().name if home else "", measured, rival)
    folder.write_text(target, page.html())
    return target


def _opened(path: Path, device: str) -> Model | Mapping[str, Any]:
    result = path.expanduser() / folder.RESULT
    if not result.exists():
        if (result.parent / folder.RUNS).is_dir():
            raise InputError(f"The study in {path} has not finished. Run its command again.")
        return load(path, device=device)
    try:
        study: dict[str, Any] = json.loads(result.read_bytes())
        if not isinstance(study, dict) or not {"study", "verdict", "cells"} <= study.keys():
            raise ValueError("it is no study's result")
    except (OSError, ValueError) as error:
        raise InputError(
            f"{result} cannot be read ({first_line(error)}). Run the study's command again."
        ) from error
    return study
