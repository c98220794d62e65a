"""Training a study's cells on one data set, each at most once."""

import hashlib
import json
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from reclick.api.dataset import DataSet
from reclick.data import VALID, DataSettings, fingerprint, rereadable, row_hashes
from reclick.display.studies import StudyDisplay
from reclick.errors import InputError, ReclickError, ReclickWarning, first_line
from reclick.evaluation.evidence import truth_of
from reclick.inspection import describe
from reclick.settings import Settings, StrPath, flat, resolve
from reclick.studies.folder import REPORT, RESULT, StudyFolder, opened
from reclick.studies.grid import Cell
from reclick.studies.reports import report
from reclick.training.measured import Measured
from reclick.training.progress import Progress

Result = dict[str, Any]
"""A run as JSON. `resamples` has, by part, the rows' fingerprint and each metric's deviations."""

_NO_EFFECT_ON_RESULTS = {"checkpoint_seconds", "keep_versions"}


class Probe(Progress):
    """Watches a run, and adds what it saw to the result."""

    purpose = ""
    """Part of a run's key, so that the same settings under another probe are run again."""

    def findings(self) -> dict[str, Any]:
        return {}


class AbandonedError(Exception):
    """A probe ends a run early. Unless `is_final`, the run is repeated when the study resumes."""

    def __init__(self, result: Result, is_final: bool) -> None:
        super().__init__()
        self.result, self.is_final = result, is_final


class _Resampler(Progress):
    def __init__(self) -> None:
        self.resamples: dict[str, Any] = {}

    def held_out_scored(self, measured: Mapping[str, Measured]) -> None:
        for name, found in measured.items():
            truth = truth_of(found.samples, found.pipeline)
            moves = {m: each.round(8).tolist() for m, each in found.deviations.items()}
            self.resamples[name] = {"rows": truth.fingerprint, "unit": truth.unit, "moves": moves}


@dataclass
class Runs:
    """The runs of one study, which share its data, its folder and its display."""

    data: DataSet
    folder: StudyFolder
    display: StudyDisplay
    score_test: bool = True
    description: dict[str, Any] = field(default_factory=dict)
    """The data as `inspect` describes it, once `introduce` has read it."""
    _warned: set[str] = field(default_factory=set)

    def introduce(self, settings: Mapping[str, Any]) -> Settings:
        """Read and show the data, so that a fault in it ends the study before any run."""
        prepared, chosen = self.data.prepare([settings])
        if VALID not in prepared.samples:
            raise InputError(
                "A study chooses on validation rows, and this data has none. "
                "Give more rows, --valid, or a split.valid above 0."
            )
        self.description = describe(prepared)
        self.display.prepared(self.description)
        self._warn(self.description["warnings"])
        return chosen

    def run_all(
        self, cells: Sequence[Cell], probe_for: Callable[[Cell], Probe] = lambda _: Probe()
    ) -> list[Result]:
        """Cells that read the data alike run together, so that it is prepared once for them."""
        readings = [DataSettings.part_of(resolve(cell.settings)) for cell in cells]
        order = sorted(range(len(cells)), key=lambda at: readings.index(readings[at]))
        results = {at: self.run(cells[at], probe_for(cells[at])) for at in order}
        return [results[at] for at in range(len(cells))]

    def run(self, cell: Cell, probe: Probe) -> Result:
        """The cell's result, which has an `error` if it failed. A failure is not kept."""
        self.display.cell_started(cell.name)
        outcome, is_known = self._outcome(cell.settings, probe)
        values = cell.settings
        with suppress(InputError):
            values = flat(resolve(cell.settings).model_dump(mode="json"))
        varied = {key: values.get(key) for key in cell.varied}
        result = {"name": cell.name, "cell": cell.label, "varied": varied}
        result |= {"seed": values.get("seed", 0)} | outcome
        self.display.cell_finished(result, is_known)
        return result

    def publish(self, study: dict[str, Any], results: Sequence[Result]) -> dict[str, Any]:
        """Complete and save the study's result. A missing extra costs only the report."""
        cells = [{k: v for k, v in each.items() if not k.endswith("resamples")} for each in results]
        study |= {"cells": cells, "data": self.description, "report": None}
        if (path := self.folder.path) is not None:
            self.folder.write(RESULT, json.dumps(study, indent=1))
            (path / REPORT).unlink(missing_ok=True)
            try:
                study["report"] = str(report(path))
            except InputError as error:
                warnings.warn(f"The study has no report. {error}", ReclickWarning, stacklevel=3)
        return study

    def _outcome(self, settings: Mapping[str, Any], probe: Probe) -> tuple[Result, bool]:
        empty: Result = {"error": None, "passes": [], "valid": None, "test": None}
        try:
            key = self._key(settings, probe.purpose)
            if (known := self.folder.recall(key)) is not None:
                return known, True
            outcome, is_final = self._train(settings, probe), True
        except AbandonedError as stop:
            outcome, is_final = stop.result, stop.is_final
        except Exception as error:
            return empty | {"error": _reason(error)}, False
        outcome = empty | outcome | {"key": key}
        if is_final:
            self.folder.keep(key, outcome)
        return outcome, False

    def _key(self, settings: Mapping[str, Any], purpose: str) -> str:
        """The name of a run's file. It changes with the data, any setting, and the release."""
        prepared, chosen = self.data.prepare([settings])
        tables = [table.frame for table in prepared.pipeline.tables.values()]
        facts = [
            [rows.fingerprint for rows in prepared.rows.values()],
            [fingerprint([row_hashes(table)]) for table in tables],
            prepared.pipeline.schema.model_dump(mode="json"),
            chosen.model_dump(mode="json", exclude=_NO_EFFECT_ON_RESULTS),
            sorted(settings.keys() - _NO_EFFECT_ON_RESULTS),
            [purpose, self.score_test, version("reclick")],
        ]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:20]

    def _train(self, settings: Mapping[str, Any], probe: Probe) -> Result:
        began, resampler = time.perf_counter(), _Resampler()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReclickWarning)
            watchers = [self.display, resampler, probe]
            model = self.data.train(
                [settings], None, watchers, score_test=self.score_test, is_study=True
            )
        self._warn([str(each.message) for each in caught if each.category is ReclickWarning])
        wanted = ("passes", "kept_pass", "members", "valid", "test", "settings", "choice")
        return {
            **{key: model.summary[key] for key in wanted},
            **probe.findings(),
            "seconds": time.perf_counter() - began,
            "resamples": resampler.resamples,
        }

    def _warn(self, messages: list[str]) -> None:
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(message, ReclickWarning, stacklevel=4)


@contextmanager
def open_runs(
    sources: Sequence[Any],
    out: StrPath | None,
    progress: bool | StudyDisplay | None,
    score_test: bool = True,
) -> Iterator[Runs]:
    """`sources` are the `data`, `valid`, `test` and `join` of `train`."""
    with opened(out) as folder, StudyDisplay.of(progress) as display:
        # Runs that read the data differently each read it anew, which a pipe would not allow.
        copies: list[Any] = [None if each is None else rereadable(each) for each in sources]
        yield Runs(DataSet(*copies), folder, display, score_test)


def _reason(error: Exception) -> str:
    if isinstance(error, ReclickError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}."
