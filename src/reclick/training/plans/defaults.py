"""Defaults that follow from the data. The preset and the user's own settings beat them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reclick.data import TRAIN, UNKNOWN, VALID, Prepared, Rows, count_users
from reclick.metrics.bootstrap import FEWEST_UNITS
from reclick.recommendation.next_period import NextPeriod
from reclick.training.settings import TrainingSettings

_MOST_WEIGHTS = 1 << 27
_ROWS_TO_SEARCH = 100_000_000
_FEWEST_PASSES = 5
_NEGATIVES_FOR_IDS = 4
_HARD_NEGATIVES = 8
_MOST_HARD_NEGATIVES, _HARD_ROWS_TO_SEARCH = 20_000_000, 30_000_000
"""In one pass, and in all the passes of a search. Both are counted before thinning."""
_MOST_ROWS_OF_A_NARROW_MLP = 1_000_000
_MANY_NEW_ITEMS = 0.25
_MEMBERS = 3
_MOST_IDS_OF_A_MEMBER = 1_000_000
_BUDGETS = {"epochs", "max_epochs", "max_minutes"}
"""An ensemble may add passes, so a run that was given one of these has none by default."""


def defaults_for(
    prepared: Prepared, stated: TrainingSettings, given: Mapping[str, Any], pairs: bool = False
) -> dict[str, Any]:
    """Settings by their full names. `given` has the user's own, and `pairs` is for the loss."""
    pipeline = prepared.pipeline
    schema, negatives = pipeline.schema, pipeline.settings.negatives
    count, defaults = negatives.count, dict[str, Any]()
    ids = sum(pipeline.encoder.sizes.values())
    ranks_catalogue = schema.events and pipeline.max_age > 0
    if ranks_catalogue:
        # Its use is to rank the whole catalogue, where the errors that count are at the very top.
        count = (
            count
            if "negatives.count" in given
            else _within(_MOST_HARD_NEGATIVES // len(prepared.rows[TRAIN]), 1, _HARD_NEGATIVES)
        )
        defaults |= {"negatives.count": count, "negatives.sampling": "hard"}
        defaults |= {} if "negatives.count" in given else {"negatives.held_out": 1}
        if VALID in prepared.rows and _share_of_new_items(prepared) > _MANY_NEW_ITEMS:
            # Validation ranks only the items of training, so it cannot see a poor unknown row.
            defaults["embeddings.unknown_rate"] = 0.2
    is_small = len(prepared.rows[TRAIN]) <= _MOST_ROWS_OF_A_NARROW_MLP
    if pipeline.max_age and is_small and given.get("network.name") in (None, "dnn"):
        # Signals leave the MLP little to memorise. A wider one takes twice as long for no gain.
        defaults |= {"network.hidden": (64, 32), "learning_rate": 0.003}
    if schema.keeps_events and VALID in prepared.rows:
        period = NextPeriod.held_out(pipeline, prepared.rows[VALID])
        if not isinstance(period, str) and len(period.users) >= FEWEST_UNITS:
            defaults["metric"] = "catalogue_ndcg"
            is_open_search = stated.schedule == "auto" and not _BUDGETS & given.keys()
            if ranks_catalogue and is_open_search and ids <= _MOST_IDS_OF_A_MEMBER:
                # The trials err at different items, and the top of a list gains from their mean.
                defaults["ensemble"] = _MEMBERS
    if pairs:
        defaults = _for_pairs(prepared, given) | defaults
    rows = len(prepared.rows[TRAIN]) * (1 + count * schema.events)
    if schema.events and not (schema.sequences or ranks_catalogue) and negatives.redraw:
        # With IDs alone, a reset would erase all that is known of a user. New negatives in each
        # pass make overfitting slow.
        if "negatives.count" not in given and given.get("preset") is None:
            rows = len(prepared.rows[TRAIN]) * (1 + _NEGATIVES_FOR_IDS)
            defaults["negatives.count"] = _NEGATIVES_FOR_IDS
        if stated.schedule != "auto":
            defaults["schedule"] = "direct"
        defaults |= {
            "max_epochs": 100,
            "patience": 8,
            "batch_size": _within(1 << (rows // 120).bit_length(), 32, 8192),
            "embeddings.dim": _within(_MOST_WEIGHTS // ids, 16, 128),
            "embeddings.l2": 0.005,
            "auto.lazy_l2": 1.0,
            "auto.staleness": 0.2,
        }
        if given.get("network.name") in (None, "deepfm"):
            # A large or fast MLP would memorise pairs, and could undo the L2 by scaling its input.
            defaults |= {"network.name": "deepfm", "network.hidden": (32, 8), "learning_rate": 1e-4}
    if stated.schedule == "auto":
        budget = _HARD_ROWS_TO_SEARCH if ranks_catalogue else _ROWS_TO_SEARCH
        defaults["max_epochs"] = _within(budget // rows, _FEWEST_PASSES, stated.max_epochs)
    return defaults


def _share_of_new_items(prepared: Prepared) -> float:
    """Among the validation rows."""
    pipeline, items = prepared.pipeline, prepared.rows[VALID].ids("item")
    return float(np.mean(pipeline.encode(pipeline.keys["item"], items) == UNKNOWN))


def _for_pairs(prepared: Prepared, given: Mapping[str, Any]) -> dict[str, Any]:
    """The rows of a request saw the same log, and are the ones that get ranked together."""

    def has_pairs(rows: Rows) -> bool:
        requests = rows.requests()
        if requests is None or rows.needs_negatives:
            return requests is not None
        return count_users(requests, rows.positive)[0] > 0

    if given.get("loss.within") == "user" or not has_pairs(prepared.rows[TRAIN]):
        return {}
    valid = prepared.rows.get(VALID)
    is_measured = valid is not None and has_pairs(valid) and not valid.needs_negatives
    return {"loss.within": "request"} | ({"metric": "request_auc"} if is_measured else {})


def _within(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)
