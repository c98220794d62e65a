"""The check that an export scores as its model does."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from reclick.api.scoring import Scored
from reclick.data import Notices, Source, labelled_rows, refreshed
from reclick.embeddings import Bank
from reclick.errors import ExportError, first_line
from reclick.evaluation.evidence import measure
from reclick.metrics.bootstrap import Floats
from reclick.model.calibration import Calibration
from reclick.model.predictor import Predictor
from reclick.serving.export.dummies import Dummies
from reclick.serving.export.runtime import ExportedModel
from reclick.serving.export.tables import Banks, StoredTable

TOLERANCE = 1e-4
BATCH_SIZES = (1, 2, 7, 200)
_SHARE_OF_NEAR_TIES = 1e-3


def check_parity(predictor: Predictor, banks: Banks, exported: ExportedModel) -> dict[str, Any]:
    """Rounded tables are rounded in the model too, so that they cannot hide a fault."""
    dummies = Dummies(predictor)
    if exported.manifest.tables != "float32":
        predictor = _with_rounded_rows(predictor, banks, dummies)
    longest = dummies.longest if dummies.lists else 0
    lengths = sorted({min(length, longest) for length in (0, 1, 5, longest)})
    cases = [(rows, length) for length in lengths for rows in BATCH_SIZES]
    expected, found = [], []
    outcomes: list[str | None] = [*predictor.outcomes] or [None]
    for case in cases:
        samples = dummies.samples(*case)
        expected.append(predictor.outcome_scores(samples))
        try:
            found.append(np.column_stack([exported.scores(samples, outcome=n) for n in outcomes]))
        except Exception as error:  # ONNX Runtime's errors share no base of their own.
            raise _mismatch(f"it fails {_describe(*case)} ({first_line(error)})") from error
        if found[-1].shape != expected[-1].shape:
            raise _mismatch(f"it gives {found[-1].size} scores {_describe(*case)}")
    each = map(_differences, predictor.calibration.each, np.vstack(expected).T, np.vstack(found).T)
    gaps = np.max(list(each), axis=0)
    if not gaps.max() <= TOLERANCE:
        case = np.repeat(cases, [rows for rows, _ in cases], axis=0)[gaps.argmax()]
        raise _mismatch(f"a score is off by {gaps.max():.2g} {_describe(*case)}")
    return {
        "largest_difference": float(gaps.max()),
        "tolerance": TOLERANCE,
        "rows": len(gaps),
        "batch_sizes": list(BATCH_SIZES),
        "longest_list": longest if dummies.lists else None,
    }


def compare_on(
    predictor: Predictor,
    exported: ExportedModel,
    own: Scored,
    data: Source,
    events: Source | None,
    join: Source | None,
) -> dict[str, Any]:
    """The metrics of both on labelled rows, which each reads with its own files."""
    pipeline = refreshed(exported.pipeline, events, join, Notices())
    rows, _ = labelled_rows(pipeline, data, (), Notices())
    scores = exported.scores(pipeline.held_out_samples(rows))
    gaps = _differences(predictor.calibration, own.scores, scores)
    off = int((~(gaps <= TOLERANCE)).sum())
    # A few rows may differ, since rounding can flip an argmax between two nearly equal numbers.
    if exported.manifest.tables == "float32" and off > _SHARE_OF_NEAR_TIES * len(gaps):
        raise _mismatch(f"{off:,} of {len(gaps):,} rows are off, by up to {gaps.max():.2g}")
    before, after = (measure(pipeline, own.samples, each) for each in (own.scores, scores))
    names = ("auc", "user_auc", *(("rmse",) if pipeline.schema.real_labels else ("logloss",)))
    return {
        "rows": len(gaps),
        "largest_difference": float(gaps.max()),
        "model": {name: before[name] for name in names},
        "export": {name: after[name] for name in names},
        "change": {n: None if before[n] is None else after[n] - before[n] for n in names},
    }


def _differences(calibration: Calibration, expected: Floats, found: Floats) -> Floats:
    """Absolute for probabilities. For values, relative to each, or to the median if larger."""
    gaps = np.abs(found - expected)
    if calibration.meaning != "value":
        return gaps
    sizes = np.abs(expected)
    return np.asarray(gaps / np.maximum(sizes, float(np.median(sizes)) or 1.0))


def _with_rounded_rows(predictor: Predictor, banks: Banks, dummies: Dummies) -> Predictor:
    rounded = {at: _rounded(predictor.banks[at], tables, dummies) for at, tables in banks.items()}
    return replace(predictor, banks=rounded)


def _rounded(bank: Bank, tables: dict[str, StoredTable], dummies: Dummies) -> Bank:
    """Only the rows that the dummy samples read are filled, so that the others take no memory."""
    rounded = copy.copy(bank)
    rounded.tables = {}
    for name, table in bank.tables.items():
        weights, rows = torch.empty_like(table.weights), dummies.ids[table.vocabulary]
        weights[rows] = torch.from_numpy(tables[name].rows(rows)).to(weights.device)
        rounded.tables[name] = replace(table, weights=weights)
    return rounded


def _describe(rows: int, longest: int) -> str:
    return f"in a batch of {rows}" + (f" with lists of up to {longest} IDs" if longest else "")


def _mismatch(how: str) -> ExportError:
    return ExportError(
        f"The export does not score as the model does: {how}. Nothing was written. A network of "
        "your own may not depend on a batch's size or on its other rows; with one of reclick's, "
        "upgrade onnxscript and onnxruntime. `reclick serve` needs no export."
    )
