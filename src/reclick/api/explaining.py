"""Explaining a model on a file or a frame: all its rows together, or chosen ones."""

from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from reclick.api import scoring
from reclick.api.runs import warn
from reclick.data import Notices, Source, blocks_to_score, column_of, ledger_entries, refreshed
from reclick.errors import InputError
from reclick.explanation.contributions import Explained, Explainer
from reclick.explanation.importance import Importance, importance
from reclick.model.calibration import sigmoid
from reclick.model.predictor import Predictor
from reclick.words import counted


def of_all_rows(
    predictor: Predictor, data: Source, events: Source | None, join: Source | None,
    outcome: str | None, usual: str, metric: str | None, ledger: Collection[str],
) -> Importance:  # fmt: skip
    place = _place_of(outcome, predictor)
    scored = scoring.score_labelled(predictor, data, events, join)
    if any(key in ledger for key in ledger_entries(scored.rows, "files")):
        warning = (
            "The model was trained on some of these rows, so inputs that it has memorised will "
            "seem worth more than they are. Give later rows."
        )
        warn([warning], stacklevel=4)
    found = importance(predictor, scored.samples, usual, metric, place)
    if not any(found["intervals"].values()):
        warn(["These rows are too few to tell any input's worth from noise. Give more."], 4)
    return found


def of_chosen_rows(
    predictor: Predictor, data: Source, events: Source | None, join: Source | None,
    outcome: str | None, chosen: Iterable[int] | int,
) -> dict[str, Any]:  # fmt: skip
    """The rows are read as `predict` reads them, so a request's rows share their moment."""
    place, wanted = _place_of(outcome, predictor), _row_numbers(chosen)
    notices, explainer, found, start = Notices(), Explainer(predictor), dict[int, Explained](), 0
    pipeline = refreshed(predictor.pipeline, events, join, notices)
    for rows, _ in blocks_to_score(pipeline, data, (), notices):
        if here := sorted({row for row in wanted if start <= row < start + len(rows)}):
            explained = explainer.explain(
                pipeline.held_out_samples(rows), np.array(here) - start, place
            )
            found |= zip(here, explained, strict=True)
        start += len(rows)
    warn(notices.warnings + notices.notes, stacklevel=4)
    for row in (row for row in wanted if row not in found):
        raise InputError(
            f"There is no row {row}. The data has {counted(start, 'row')}, counted from 0."
        )
    is_value = predictor.calibration.each[place].meaning == "value"
    return {
        "scale": "value" if is_value else "logit",
        "rows": [
            {
                "row": row,
                "score": each.total if is_value else float(sigmoid(np.array(each.total))),
                "total": each.total,
                "baseline": each.baseline,
                "contributions": each.contributions,
            }
            for row, each in zip(wanted, map(found.__getitem__, wanted), strict=True)
        ],
    }


def _place_of(outcome: str | None, predictor: Predictor) -> int:
    column_of(outcome, predictor.outcomes)
    return 0 if outcome is None else predictor.outcomes.index(outcome)


def _row_numbers(chosen: Iterable[Any] | int) -> list[int]:
    given = list(chosen) if isinstance(chosen, Iterable) else [chosen]
    for each in given:
        if isinstance(each, bool) or not isinstance(each, Integral):
            raise InputError(f"{each!r} is no row's number. Count from 0, as in rows=[0, 5].")
    return list(map(int, given))
